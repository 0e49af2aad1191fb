#include "base/thread_pool.h"

#include <gtest/gtest.h>

#include <chrono>
#include <latch>
#include <random>

namespace tokenmill {
namespace {

void run_random_jobs(ThreadPool& pool, int seed) {
  std::mt19937 random(seed);
  for (int job = 0; job < 2000; ++job) {
    std::vector<int> runs(random() % 40);
    pool.parallel_for(std::ssize(runs), [&](int task, int) { ++runs[task]; });
    ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
  }
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    run_random_jobs(pool, threads);
  }
}

TEST(ThreadPool, ServesTwoCallers) {
  ThreadPool pool(3);
  const std::jthread other([&] { run_random_jobs(pool, 1); });
  run_random_jobs(pool, 2);
}

TEST(ThreadPool, WakesEveryThreadFromSleep) {
  ThreadPool pool(3);
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  std::latch all_present(3);
  std::vector<int> tasks_of_thread(3);
  pool.parallel_for(3, [&](int, int thread) {
    ++tasks_of_thread[thread];
    all_present.arrive_and_wait();
  });
  EXPECT_EQ(tasks_of_thread, std::vector<int>(3, 1));
}

}  // namespace
}  // namespace tokenmill
