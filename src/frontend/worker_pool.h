#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace tokenmill {

// Threads that run a few tasks at a time, in the order posted, and sleep when there are none.
class WorkerPool {
 public:
  // While one of these exists, its thread's task holds up no other: a spare thread takes its place.
  // For what may take long, such as a download. Outside a pool, it does nothing.
  class Aside {
   public:
    Aside();
    Aside(const Aside&) = delete;
    Aside& operator=(const Aside&) = delete;
    ~Aside();

   private:
    WorkerPool* pool_;
  };

  // Spare threads start when they are first needed.
  WorkerPool(const char* thread_name, int threads, int spare_threads = 0);
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;
  // Runs the tasks that are left.
  ~WorkerPool();

  void post(std::function<void()> task);

 private:
  void add_thread();
  void work();

  const char* thread_name_;
  const int most_running_;
  const int most_threads_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> tasks_;
  int running_ = 0;  // tasks, not counting those that stand aside
  int aside_ = 0;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace tokenmill
