#include "frontend/worker_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <latch>

namespace tokenmill {
namespace {

TEST(WorkerPool, TasksThatStandAsideHoldUpNoOther) {
  constexpr int kSlowTasks = 3;
  std::latch quick_task_ran(1);
  std::latch slow_tasks_ended(kSlowTasks);
  std::atomic<int> waiting = 0;
  int waiting_meanwhile = 0;
  WorkerPool pool("test", 1, kSlowTasks);
  for (int i = 0; i < kSlowTasks; ++i) {
    pool.post([&] {
      ++waiting;
      const WorkerPool::Aside aside;
      const WorkerPool::Aside nested;
      quick_task_ran.wait();
      --waiting;
      slow_tasks_ended.count_down();
    });
  }
  pool.post([&] {
    waiting_meanwhile = waiting;
    quick_task_ran.count_down();
  });
  slow_tasks_ended.wait();
  EXPECT_EQ(waiting_meanwhile, kSlowTasks);
}

}  // namespace
}  // namespace tokenmill
