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

TEST(ThreadPool, ACallerThatNeverRestsLetsOthersIn) {
  for (const int threads : {1, 2}) {
    ThreadPool pool(threads);
    std::atomic<int> inside = 0;
    std::atomic<int> overlaps = 0;
    const auto job = [&] {
      pool.parallel_for(2, [&](int task, int) {
        if (task > 0) return;
        if (++inside > 1) ++overlaps;
        std::this_thread::sleep_for(std::chrono::microseconds(200));
        --inside;
      });
    };
    const auto hog = [&](const std::stop_token& stop) {
      while (!stop.stop_requested()) job();
    };
    const std::jthread first(hog);
    const std::jthread second(hog);
    for (int i = 0; i < 100; ++i) job();
    EXPECT_EQ(overlaps, 0);
  }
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
