#include "frontend/worker_pool.h"

#include <pthread.h>

#include <utility>

#include "base/log.h"

namespace tokenmill {
namespace {

// The pool whose task this thread is running, unless it stands aside.
WorkerPool*& current_pool() {
  thread_local WorkerPool* pool = nullptr;
  return pool;
}

// The task is destroyed on return, outside the pool's lock.
void run(std::function<void()>&& task) {
  try {
    std::exchange(task, nullptr)();
  } catch (const std::exception& error) {
    log::error("A request failed: {}", error.what());
  }
}

}  // namespace

WorkerPool::Aside::Aside() : pool_(current_pool()) {
  if (pool_ == nullptr) return;
  const std::lock_guard lock(pool_->mutex_);
  const auto threads = std::ssize(pool_->threads_);
  const bool is_short = threads <= pool_->most_running_ + pool_->aside_;
  if (is_short && threads < pool_->most_threads_ && !pool_->stopping_) pool_->add_thread();
  current_pool() = nullptr;
  --pool_->running_;
  ++pool_->aside_;
  if (!pool_->tasks_.empty()) pool_->changed_.notify_one();
}

WorkerPool::Aside::~Aside() {
  if (pool_ == nullptr) return;
  const std::lock_guard lock(pool_->mutex_);
  current_pool() = pool_;
  ++pool_->running_;
  --pool_->aside_;
}

WorkerPool::WorkerPool(const char* thread_name, int threads, int spare_threads)
    : thread_name_(thread_name), most_running_(threads), most_threads_(threads + spare_threads) {
  for (int i = 0; i < threads; ++i) add_thread();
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

void WorkerPool::add_thread() {
  threads_.emplace_back([this] { work(); });
  pthread_setname_np(threads_.back().native_handle(), thread_name_);
}

void WorkerPool::work() {
  current_pool() = this;
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock,
                  [this] { return stopping_ || (!tasks_.empty() && running_ < most_running_); });
    if (tasks_.empty()) return;
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    ++running_;
    lock.unlock();
    run(std::move(task));
    lock.lock();
    --running_;
  }
}

}  // namespace tokenmill
