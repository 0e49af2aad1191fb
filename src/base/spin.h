#pragma once

#include <sched.h>

#include <chrono>

namespace tokenmill {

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

// Returns false if `time` ran out first.
template <class Condition>
bool spin_for(std::chrono::steady_clock::duration time, const Condition& done) {
  const auto deadline = std::chrono::steady_clock::now() + time;
  while (!spin_briefly(done)) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
  }
  return true;
}

}  // namespace tokenmill
