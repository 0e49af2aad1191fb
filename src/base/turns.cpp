#include "base/turns.h"

#include <algorithm>

namespace tokenmill {
namespace {

// Long enough that refilling the caches after a change costs little.
constexpr std::chrono::milliseconds kTurn{10};
// Longer than the gaps between the jobs of a step.
constexpr std::chrono::milliseconds kAbsence{1};

}  // namespace

void Turns::lock() {
  const std::thread::id caller = std::this_thread::get_id();
  std::unique_lock lock(mutex_);
  const bool nobody_waits = first_in_line_ == next_ticket_;
  const bool goes_on = owner_ == caller && (nobody_waits || Clock::now() < turn_end_);
  if (!goes_on) wait_in_line(lock);
  owner_ = caller;
  is_held_ = true;
}

void Turns::wait_in_line(std::unique_lock<std::mutex>& lock) {
  const uint64_t ticket = next_ticket_++;
  changed_.wait(lock, [&] { return first_in_line_ == ticket; });
  const Clock::time_point due = std::max(Clock::now(), turn_end_);
  while (is_held_ || Clock::now() < std::min(turn_end_, released_ + kAbsence)) {
    changed_.wait_for(lock, kAbsence);
  }
  // A hold cannot be cut short, so the next turn makes up for one that ran over.
  const Clock::time_point now = Clock::now();
  turn_end_ = now + kTurn + std::max(released_ - due, Clock::duration::zero());
  ++first_in_line_;
  changed_.notify_all();
}

void Turns::unlock() {
  const std::lock_guard lock(mutex_);
  is_held_ = false;
  if (first_in_line_ == next_ticket_) return;
  released_ = Clock::now();
  if (released_ >= turn_end_) changed_.notify_all();
}

}  // namespace tokenmill
