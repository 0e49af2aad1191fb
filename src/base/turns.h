#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>

namespace tokenmill {

// A lock that gives the threads that want it equal time, however short or long their holds are. A
// thread keeps its turn from one hold to the next, until its time is up or it stays away.
class Turns {
 public:
  using Clock = std::chrono::steady_clock;

  void lock();
  void unlock();

 private:
  void wait_in_line(std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::thread::id owner_;  // Whose turn it is.
  bool is_held_ = false;
  uint64_t next_ticket_ = 0;
  uint64_t first_in_line_ = 0;
  Clock::time_point turn_end_;
  Clock::time_point released_;  // Kept only while somebody waits.
};

}  // namespace tokenmill
