#pragma once

#include <memory>

namespace tokenmill {

// Flushes output and ends the process. No destructor runs, so threads that are still loading, or
// stuck, neither delay the exit nor see their objects vanish.
[[noreturn]] void leave(int status);

// Takes over SIGTERM and SIGINT, also in PID 1. Make it before any other thread is started.
// A signal ends the process at once with status 0, until begin_serving(). After that the first
// signal ends wait(), and a second one ends the process as a signal would.
class Shutdown {
 public:
  Shutdown();

  void begin_serving();

  // Ends wait(). Any thread may call it.
  void fail();

  void wait();
  bool failed() const;

 private:
  struct State;
  std::shared_ptr<State> state_;  // Shared with a thread that outlives this object.
};

}  // namespace tokenmill
