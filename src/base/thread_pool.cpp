#include "base/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <utility>

#include "base/rounding.h"
#include "base/spin.h"
#include "base/turns.h"

namespace tokenmill {
namespace {

constexpr uint32_t kOpen = 1U << 31;
// Long enough to bridge the gap between two steps.
constexpr auto kSpinTime = std::chrono::microseconds(500);

}  // namespace

ThreadPool::ThreadPool(int threads, std::vector<int> cpus)
    : ranges_(std::max(threads, 1)), cpus_(std::move(cpus)), turns_(std::make_unique<Turns>()) {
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
  std::unique_lock turn(*turns_, std::defer_lock);
  if (tasks > 1) turn.lock();
  if (tasks <= 1 || size() == 1) {
    for (int task = 0; task < tasks; ++task) invoke(context, task, 0);
    return;
  }
  context_ = context;
  invoke_ = invoke;
  for (int thread = 0; thread < size(); ++thread) {
    const auto start_of = [&](int share) {
      return static_cast<int>(int64_t{tasks} * share / size());
    };
    ranges_[thread].tasks.store({start_of(thread), start_of(thread + 1)},
                                std::memory_order_relaxed);
  }
  entry_.store(kOpen, std::memory_order_release);
  ++job_;
  if (sleepers_ > 0) job_.notify_all();
  work(0);
  entry_ &= ~kOpen;
  while (!spin_briefly([this] { return entry_.load(std::memory_order_acquire) == 0; })) {
  }
}

// Each claim waits for the thread's pending stores, so tasks go in batches that shrink to one.
ThreadPool::Tasks ThreadPool::Range::claim(bool is_owner) {
  Tasks left = tasks.load(std::memory_order_relaxed);
  while (left.begin < left.end) {
    const int count = divide_up(left.end - left.begin, 3);
    const int cut = is_owner ? left.begin + count : left.end - count;
    const Tasks front{left.begin, cut};
    const Tasks back{cut, left.end};
    if (tasks.compare_exchange_weak(left, is_owner ? back : front, std::memory_order_relaxed)) {
      return is_owner ? front : back;
    }
  }
  return left;
}

void ThreadPool::work(int thread) {
  // Copies, because they share a cache line with counters that other threads change.
  const void* const context = context_;
  const Invoke invoke = invoke_;
  for (int offset = 0; offset < size();) {
    const Tasks claimed = ranges_[(thread + offset) % size()].claim(offset == 0);
    if (claimed.begin == claimed.end) ++offset;
    for (int task = claimed.begin; task < claimed.end; ++task) invoke(context, task, thread);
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
  if (!spin_for(kSpinTime, arrived)) {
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
