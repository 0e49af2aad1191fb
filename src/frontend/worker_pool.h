#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace tokenmill {

// A few threads that run tasks in the order posted, and sleep when there are none.
class WorkerPool {
 public:
  WorkerPool(const char* thread_name, int threads);
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;
  // Runs the tasks that are left.
  ~WorkerPool();

  void post(std::function<void()> task);

 private:
  std::function<void()> next_task();
  void work();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> tasks_;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace tokenmill
