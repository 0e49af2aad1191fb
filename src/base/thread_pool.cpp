#include "base/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <utility>

namespace tokenmill {
namespace {

constexpr uint32_t kOpen = 1U << 31;
// Long enough to bridge the gap between two steps.
constexpr auto kSpinTime = std::chrono::microseconds(500);

// Busy-waits for a few microseconds, then offers the core to any thread that needs it.
template <class Condition>
bool spin_briefly(const Condition& done) {
  for (int spin = 0; spin < 512; ++spin) {
    if (done()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }
  sched_yield();
  return false;
}

}  // namespace

ThreadPool::ThreadPool(int threads, std::vector<int> cpus)
    : ranges_(std::max(threads, 1)), cpus_(std::move(cpus)) {
  helpers_.reserve(size());
  for (int thread = 1; thread < size(); ++thread) {
    helpers_.emplace_back([this, thread] { serve(thread); });
  }
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++job_;
  job_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::run(int tasks, const void* context, Invoke invoke) {
  if (tasks <= 1 || size() == 1) {
    for (int task = 0; task < tasks; ++task) invoke(context, task, 0);
    return;
  }
  const std::lock_guard lock(caller_mutex_);
  context_ = context;
  invoke_ = invoke;
  for (int thread = 0; thread < size(); ++thread) {
    ranges_[thread].next.store(static_cast<int>(int64_t{tasks} * thread / size()),
                               std::memory_order_relaxed);
    ranges_[thread].end = static_cast<int>(int64_t{tasks} * (thread + 1) / size());
  }
  entry_.store(kOpen, std::memory_order_release);
  ++job_;
  if (sleepers_ > 0) job_.notify_all();
  work(0);
  entry_ &= ~kOpen;
  while (!spin_briefly([this] { return entry_.load(std::memory_order_acquire) == 0; })) {
  }
}

void ThreadPool::work(int thread) {
  for (int offset = 0; offset < size(); ++offset) {
    Range& range = ranges_[(thread + offset) % size()];
    while (range.next.load(std::memory_order_relaxed) < range.end) {
      const int task = range.next.fetch_add(1, std::memory_order_relaxed);
      if (task < range.end) invoke_(context_, task, thread);
    }
  }
}

void ThreadPool::serve(int thread) {
  sigset_t asynchronous;
  sigemptyset(&asynchronous);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&asynchronous, signal);
  pthread_sigmask(SIG_BLOCK, &asynchronous, nullptr);
  pthread_setname_np(pthread_self(), "compute");
  bind(thread);

  for (uint32_t job = await_job(0); !stopping_; job = await_job(job)) {
    uint32_t entry = entry_.load();
    while ((entry & kOpen) != 0 && !entry_.compare_exchange_weak(entry, entry + 1)) {
    }
    if ((entry & kOpen) == 0) continue;
    work(thread);
    --entry_;
  }
}

uint32_t ThreadPool::await_job(uint32_t last_job) {
  const auto arrived = [&] { return job_.load(std::memory_order_acquire) != last_job; };
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (!spin_briefly(arrived)) {
    if (std::chrono::steady_clock::now() < deadline) continue;
    ++sleepers_;
    job_.wait(last_job);
    --sleepers_;
  }
  return job_;
}

void ThreadPool::bind(int thread) const {
  if (cpus_.empty()) return;
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(cpus_[thread % cpus_.size()], &set);
  pthread_setaffinity_np(pthread_self(), sizeof(set), &set);
}

}  // namespace tokenmill
