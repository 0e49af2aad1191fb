#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace tokenmill {

class Turns;

// The compute threads. The caller of parallel_for is thread 0. The others spin briefly between
// jobs and then sleep, so an idle pool uses no CPU.
class ThreadPool {
 public:
  // With `cpus`, thread i is bound to cpus[i % cpus.size()].
  explicit ThreadPool(int threads, std::vector<int> cpus = {});
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return static_cast<int>(ranges_.size()); }

  // Binds the calling thread as thread 0, if the pool has a list of CPUs.
  void bind_caller() const { bind(0); }

  // Calls body(task, thread) for each task in [0, tasks) and waits; allocates nothing. A thread
  // works through its own run of consecutive tasks, then helps the others. `body` must not throw
  // or call parallel_for. Callers on different threads take turns, and get equal time.
  template <class Body>
  void parallel_for(int tasks, const Body& body) {
    run(tasks, &body, [](const void* context, int task, int thread) {
      (*static_cast<const Body*>(context))(task, thread);
    });
  }

 private:
  using Invoke = void (*)(const void* context, int task, int thread);

  struct alignas(8) Tasks {
    int begin;
    int end;
  };

  // The unclaimed tasks of one thread.
  struct alignas(64) Range {
    // The owner takes from the front and others from the back, so that both read on in order.
    Tasks claim(bool is_owner);

    std::atomic<Tasks> tasks;
  };

  void run(int tasks, const void* context, Invoke invoke);
  void work(int thread);
  void serve(int thread);
  uint32_t await_job(uint32_t last_job);
  void bind(int thread) const;

  std::vector<Range> ranges_;
  std::vector<int> cpus_;
  std::vector<std::thread> helpers_;
  std::unique_ptr<Turns> turns_;

  alignas(64) std::atomic<uint32_t> job_ = 0;
  // kOpen while a job may be joined, plus the number of helpers inside it. A job never waits for
  // a helper that has not joined, so one that lost its core delays nobody.
  std::atomic<uint32_t> entry_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> stopping_ = false;
  const void* context_ = nullptr;
  Invoke invoke_ = nullptr;
};

}  // namespace tokenmill
