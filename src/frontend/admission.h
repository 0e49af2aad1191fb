#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

namespace tokenmill {

// Counts the requests under way. The engine bounds its own queue; this bounds what waits to be
// parsed and tokenized ahead of it, and tells a drain when all is done.
class Admission {
 public:
  // Its request is under way until the last copy is gone.
  using Ticket = std::shared_ptr<void>;

  explicit Admission(size_t max_bytes) : max_bytes_(max_bytes) {}

  // For a request that has just arrived. Throws QueueFull, or EngineUnavailable once closed.
  Ticket admit(size_t bytes);

  // For further work on a request that was admitted.
  Ticket extend();
  // How many such tickets are held.
  int64_t extensions() const;

  void close();
  bool is_open() const;

  // False if the time ran out first.
  bool wait_until_idle(std::chrono::milliseconds timeout);
  void wait_until_idle();

 private:
  Ticket issue(size_t bytes, std::unique_lock<std::mutex> lock);

  mutable std::mutex mutex_;
  std::condition_variable idle_;
  size_t max_bytes_;
  size_t bytes_ = 0;
  size_t tickets_ = 0;
  int64_t extensions_ = 0;
  bool open_ = true;
};

}  // namespace tokenmill
