#include "frontend/worker_pool.h"

#include <pthread.h>

#include <utility>

#include "base/log.h"

namespace tokenmill {

WorkerPool::WorkerPool(const char* thread_name, int threads) {
  for (int i = 0; i < threads; ++i) {
    threads_.emplace_back([this] { work(); });
    pthread_setname_np(threads_.back().native_handle(), thread_name);
  }
}

WorkerPool::~WorkerPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void WorkerPool::post(std::function<void()> task) {
  // Notify under the lock: the task may be the last thing that the pool's owner waits for.
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  changed_.notify_one();
}

std::function<void()> WorkerPool::next_task() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return stopping_ || !tasks_.empty(); });
  if (tasks_.empty()) return nullptr;
  std::function<void()> task = std::move(tasks_.front());
  tasks_.pop_front();
  return task;
}

void WorkerPool::work() {
  while (const std::function<void()> task = next_task()) {
    try {
      task();
    } catch (const std::exception& error) {
      log::error("A request failed: {}", error.what());
    }
  }
}

}  // namespace tokenmill
