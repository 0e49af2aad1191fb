#include "cli/shutdown.h"

#include <pthread.h>

#include <atomic>
#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <utility>

#include "base/log.h"
#include "cli/commands.h"

namespace tokenmill {

void leave(int status) {
  std::fflush(stdout);
  log::flush();
  std::_Exit(status);
}

struct Shutdown::State {
  explicit State(Work kind) : work(kind) {}

  void receive(int signal) {
    const char* name = signal == SIGINT ? "SIGINT" : "SIGTERM";
    const bool is_serving = work == Work::serving;
    if (std::exchange(was_signalled, true)) {
      log::warning("Got {} while draining: exiting at once", name);
      leave_now(128 + signal);
    }
    if (int none = 0; !is_serving) status.compare_exchange_strong(none, 128 + signal);
    if (!has_begun) {
      // Downloads resume at the next start, so there is nothing to finish.
      log::info("Got {} while starting: exiting", name);
      leave_now(status);
    }
    log::info("Got {}: {}; a second signal exits at once", name,
              is_serving ? "finishing the running requests" : "saving the finished requests");
    stop.request_stop();
  }

  [[noreturn]] void leave_now(int exit_status) {
    const std::lock_guard lock(mutex);
    if (clean_up) clean_up();
    leave(exit_status);
  }

  const Work work;
  std::mutex mutex;  // Guards `clean_up`.
  std::function<void()> clean_up;
  bool was_signalled = false;  // Only the signals' thread uses it.
  std::atomic<bool> has_begun = false;
  std::atomic<int> status = 0;
  std::stop_source stop;
};

Shutdown::Shutdown(Work work) : state_(std::make_shared<State>(work)) {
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

void Shutdown::begin_work() { state_->has_begun = true; }

void Shutdown::on_sudden_exit(std::function<void()> clean_up) {
  const std::lock_guard lock(state_->mutex);
  state_->clean_up = std::move(clean_up);
}

void Shutdown::fail() {
  state_->status = kFailureStatus;
  state_->stop.request_stop();
}

std::stop_token Shutdown::stop_token() const { return state_->stop.get_token(); }

void Shutdown::wait_for_stop() const {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait(lock, stop_token(), [] { return false; });
}

int Shutdown::status() const { return state_->status; }

}  // namespace tokenmill
