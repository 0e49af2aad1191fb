#include "cli/shutdown.h"

#include <pthread.h>

#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "base/log.h"

namespace tokenmill {

void leave(int status) {
  std::fflush(stdout);
  log::flush();
  std::_Exit(status);
}

struct Shutdown::State {
  void receive(int signal) {
    const char* name = signal == SIGINT ? "SIGINT" : "SIGTERM";
    const std::lock_guard lock(mutex);
    if (!serving) {
      // Downloads resume at the next start, so there is nothing to finish.
      log::info("Got {} while starting: exiting", name);
      leave(0);
    }
    if (signalled) {
      log::warning("Got {} while draining: exiting at once", name);
      leave(128 + signal);
    }
    log::info("Got {}: finishing the running requests; a second signal exits at once", name);
    signalled = true;
    changed.notify_all();
  }

  std::mutex mutex;
  std::condition_variable changed;
  bool serving = false;
  bool signalled = false;
  bool failed = false;
};

Shutdown::Shutdown() : state_(std::make_shared<State>()) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  // New threads inherit the mask. The kernel queues a blocked signal even for PID 1.
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread([signals, state = state_] {
    for (int signal = 0; sigwait(&signals, &signal) == 0;) state->receive(signal);
  }).detach();
}

void Shutdown::begin_serving() {
  const std::lock_guard lock(state_->mutex);
  state_->serving = true;
}

void Shutdown::fail() {
  const std::lock_guard lock(state_->mutex);
  state_->failed = true;
  state_->changed.notify_all();
}

void Shutdown::wait() {
  std::unique_lock lock(state_->mutex);
  state_->changed.wait(lock, [&] { return state_->signalled || state_->failed; });
}

bool Shutdown::failed() const {
  const std::lock_guard lock(state_->mutex);
  return state_->failed;
}

}  // namespace tokenmill
