#include "engine/engine_loop.h"

#include <pthread.h>

#include <exception>
#include <utility>

#include "base/log.h"

namespace tokenmill {

EngineLoop::EngineLoop(Engine& engine, const ThreadPool& pool, EngineLoopOptions options)
    : engine_(engine), options_(std::move(options)) {
  thread_ = std::thread([this, &pool] {
    pthread_setname_np(pthread_self(), "engine");
    pool.bind_caller();
    run();
  });
  watchdog_ = std::thread([this] { watch(); });
}

EngineLoop::~EngineLoop() {
  drain(std::chrono::milliseconds(0));
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  work_arrived_.notify_all();
  stopped_.notify_all();
  thread_.join();
  watchdog_.join();
}

EngineStatistics EngineLoop::statistics() const {
  const std::lock_guard lock(mutex_);
  EngineStatistics statistics = engine_.statistics();
  statistics.waiting_requests += static_cast<int>(arrivals_.size());
  if (failed_) statistics.running_requests = statistics.waiting_requests = 0;
  return statistics;
}

bool EngineLoop::healthy() const {
  const std::lock_guard lock(mutex_);
  return !failed_;
}

RequestId EngineLoop::submit(Request request, UpdateCallback on_update) {
  validate(request);
  const std::lock_guard lock(mutex_);
  if (failed_) throw EngineUnavailable("The engine has failed; the server must be restarted.");
  if (!accepting_) throw EngineUnavailable("The server is shutting down.");
  if (unfinished_ >= options_.max_queued_requests) {
    throw QueueFull("The server is at its limit of {} requests (--max-num-queued-reqs). Try again.",
                    options_.max_queued_requests);
  }
  arrivals_.push_back({++last_id_, std::move(request), EngineClock::now(), std::move(on_update)});
  ++unfinished_;
  idle_ = false;
  work_arrived_.notify_one();
  return last_id_;
}

void EngineLoop::abort(RequestId id) {
  const std::lock_guard lock(mutex_);
  if (unfinished_ > 0) aborts_.push_back(id);
}

bool EngineLoop::drain(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  accepting_ = false;
  const auto is_idle = [this] { return idle_; };
  if (became_idle_.wait_for(lock, timeout, is_idle)) return true;
  aborting_all_ = true;
  became_idle_.wait(lock, is_idle);
  return false;
}

void EngineLoop::run() {
  try {
    while (await_work()) {
      apply_inbox();
      if (!run_step()) return;
    }
  } catch (const std::exception& failure) {
    fail(std::unique_lock(mutex_), failure.what());
  }
}

// Returns false when the loop is being destroyed.
bool EngineLoop::await_work() {
  std::unique_lock lock(mutex_);
  if (unfinished_ == 0) {
    idle_ = true;
    became_idle_.notify_all();
    work_arrived_.wait(lock, [this] { return unfinished_ > 0 || stopping_; });
  }
  return unfinished_ > 0;
}

void EngineLoop::apply_inbox() {
  std::unique_lock lock(mutex_);
  std::vector<Arrival> arrivals = std::exchange(arrivals_, {});
  std::vector<RequestId> aborts = std::exchange(aborts_, {});
  const bool aborts_all = aborting_all_;
  lock.unlock();

  // Listeners come first, so that all of them hear of it if the engine throws.
  for (Arrival& arrival : arrivals) {
    listeners_.emplace(arrival.id, Listener{arrival.time, std::move(arrival.on_update)});
  }
  for (Arrival& arrival : arrivals)
    engine_.add(arrival.id, std::move(arrival.request), arrival.time);
  if (aborts_all) {
    for (const auto& [id, listener] : listeners_) aborts.push_back(id);
  }
  for (const RequestId id : aborts) {
    if (std::optional<RequestUpdate> last = engine_.abort(id)) deliver(std::move(*last));
  }
}

// Returns false if the watchdog gave up on the step.
bool EngineLoop::run_step() {
  std::unique_lock lock(mutex_);
  ++steps_started_;
  in_step_ = true;
  lock.unlock();
  std::vector<RequestUpdate> updates = engine_.step();
  lock.lock();
  in_step_ = false;
  if (failed_) return false;
  lock.unlock();

  for (RequestUpdate& update : updates) deliver(std::move(update));
  return true;
}

void EngineLoop::deliver(RequestUpdate&& update) {
  if (!update.finish_reason) {
    listeners_.at(update.id).on_update(std::move(update));
    return;
  }
  const auto listener = listeners_.extract(update.id);
  {
    // Before the call, so that a client that has its answer finds its place in the queue free.
    const std::lock_guard lock(mutex_);
    --unfinished_;
  }
  listener.mapped().on_update(std::move(update));
}

// Counts looks rather than time, so that a process that was frozen and resumed is not condemned.
void EngineLoop::watch() {
  constexpr int kLooks = 4;
  const auto interval = std::chrono::duration<double>(options_.stall_timeout) / kLooks;
  std::unique_lock lock(mutex_);
  uint64_t last_seen = 0;
  int repeats = 0;
  while (repeats < kLooks) {
    if (stopped_.wait_for(lock, interval, [this] { return stopping_ || failed_; })) return;
    repeats = in_step_ && steps_started_ == last_seen ? repeats + 1 : 0;
    last_seen = steps_started_;
  }
  fail(std::move(lock),
       fmt::format("a step made no progress for {:g} s", (interval * kLooks).count()));
}

void EngineLoop::fail(std::unique_lock<std::mutex> lock, const std::string& reason) {
  if (std::exchange(failed_, true)) return;
  for (Arrival& arrival : std::exchange(arrivals_, {})) {
    listeners_.emplace(arrival.id, Listener{arrival.time, std::move(arrival.on_update)});
  }
  unfinished_ = 0;
  lock.unlock();

  log::error("The engine failed: {}", reason);
  for (const auto& [id, listener] : std::exchange(listeners_, {})) {
    listener.on_update({.id = id,
                        .timings = {.queued = listener.arrival},
                        .finish_reason = FinishReason::error,
                        .error = "The engine failed: " + reason});
  }
  lock.lock();
  idle_ = true;
  lock.unlock();
  became_idle_.notify_all();
  if (options_.on_failure) options_.on_failure(reason);
}

}  // namespace tokenmill
