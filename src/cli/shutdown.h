#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>

namespace tokenmill {

// Flushes output and ends the process. No destructor runs, so threads that are still loading, or
// stuck, neither delay the exit nor see their objects vanish.
[[noreturn]] void leave(int status);

// Takes over SIGTERM and SIGINT, also in PID 1. Make it before any other thread is started.
// Until begin_work(), a signal ends the process at once. After that the first signal asks for a
// stop, and a second one ends the process as a signal would.
class Shutdown {
 public:
  // A signal is the normal end of serving, with status 0. It leaves a batch unfinished.
  enum class Work : uint8_t { serving, batch };

  explicit Shutdown(Work work);

  void begin_work();

  // `clean_up` runs before a signal ends the process at once, on the signals' thread.
  void on_sudden_exit(std::function<void()> clean_up);

  // Asks for a stop. Any thread may call it.
  void fail();

  std::stop_token stop_token() const;
  void wait_for_stop() const;

  // What the process should exit with, given any signal or failure so far.
  int status() const;

 private:
  struct State;
  std::shared_ptr<State> state_;  // Shared with a thread that outlives this object.
};

}  // namespace tokenmill
