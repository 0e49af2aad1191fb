#include "engine/engine_loop.h"

#include <pthread.h>

#include <exception>
#include <future>
#include <memory>
#include <utility>

#include "base/log.h"
#include "engine/validation.h"

namespace tokenmill {
namespace {

[[noreturn]] void throw_failed() {
  throw EngineUnavailable("The engine has failed; the server must be restarted.");
}

}  // namespace

EngineLoop::EngineLoop(Engine& engine, const ThreadPool& pool, EngineLoopOptions options)
    : engine_(engine), options_(std::move(options)) {
  thread_ = std::thread([this, &pool] {
    pthread_setname_np(pthread_self(), "engine");
    pool.bind_caller();
    run();
  });
  watchdog_ = std::thread([this] { watch(); });
  // An idle engine would not notice by itself.
  engine_.on_worker_failure([this](const std::string& reason) {
    post([reason]() -> bool { throw Error("{}", reason); });
  });
}

EngineLoop::~EngineLoop() {
  drain(std::chrono::milliseconds(0));
  engine_.on_worker_failure({});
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

void EngineLoop::validate(const Request& request) const {
  engine_.validate(request);
  const std::lock_guard lock(mutex_);
  require_adapter(request.adapter);
}

void EngineLoop::require_adapter(AdapterId id) const {
  if (id != kNoAdapter && !adapters_.contains(id)) refuse_unloaded_adapter();
}

RequestId EngineLoop::submit(Request request, UpdateCallback on_update) {
  engine_.validate(request);
  const std::lock_guard lock(mutex_);
  require_adapter(request.adapter);
  if (failed_) throw_failed();
  if (!accepting_) throw EngineUnavailable("The server is shutting down.");
  if (request.choices > options_.max_queued_requests - unfinished_) {
    throw QueueFull("The server is at its limit of {} requests (--max-num-queued-reqs). Try again.",
                    options_.max_queued_requests);
  }
  unfinished_ += request.choices;
  arrivals_.push_back({++last_id_, std::move(request), EngineClock::now(), std::move(on_update)});
  idle_ = false;
  work_arrived_.notify_one();
  return last_id_;
}

void EngineLoop::abort(RequestId id) {
  const std::lock_guard lock(mutex_);
  if (unfinished_ > 0) aborts_.push_back({id});
}

void EngineLoop::abort(RequestId id, int choice) {
  const std::lock_guard lock(mutex_);
  if (unfinished_ > 0) aborts_.push_back({id, choice});
}

void EngineLoop::reset_prefix_cache() {
  post([this] {
    engine_.reset_prefix_cache();
    return true;
  });
}

AdapterId EngineLoop::load_adapter(const std::filesystem::path& folder) {
  auto task = std::make_shared<std::packaged_task<AdapterId()>>(
      [this, folder] { return engine_.load_adapter(folder); });
  std::future<AdapterId> loaded = task->get_future();
  post([task = std::move(task)] {
    (*task)();
    return true;
  });
  try {
    const AdapterId id = loaded.get();
    const std::lock_guard lock(mutex_);
    adapters_.insert(id);
    return id;
  } catch (const std::future_error&) {
    throw_failed();  // The chore was dropped.
  }
}

void EngineLoop::unload_adapter(AdapterId id, std::function<void()> on_freed) {
  {
    const std::lock_guard lock(mutex_);
    adapters_.erase(id);
  }
  // Whatever becomes of the chore, the caller hears when it is gone.
  const std::shared_ptr<void> notice(nullptr, [on_freed = std::move(on_freed)](void*) {
    if (on_freed) on_freed();
  });
  post([this, id, notice] { return engine_.unload_adapter(id); });
}

void EngineLoop::post(Chore chore) {
  const std::lock_guard lock(mutex_);
  if (failed_) return;
  chores_.push_back(std::move(chore));
  work_arrived_.notify_one();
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
      do_chores();
      if (!run_step()) break;
      do_chores();
    }
  } catch (const std::exception& failure) {
    fail(std::unique_lock(mutex_), failure.what());
  }
  unfinished_chores_.clear();
}

// Returns false when the loop is being destroyed.
bool EngineLoop::await_work() {
  std::unique_lock lock(mutex_);
  const auto has_work = [this] { return unfinished_ > 0 || !chores_.empty(); };
  if (unfinished_ == 0) {
    idle_ = true;
    became_idle_.notify_all();
    work_arrived_.wait(lock, [&] { return has_work() || stopping_; });
  }
  return has_work();
}

void EngineLoop::apply_inbox() {
  std::unique_lock lock(mutex_);
  std::vector<Arrival> arrivals = std::exchange(arrivals_, {});
  std::vector<Abort> aborts = std::exchange(aborts_, {});
  for (Chore& chore : std::exchange(chores_, {})) unfinished_chores_.push_back(std::move(chore));
  const bool aborts_all = aborting_all_;
  lock.unlock();

  // Listeners come first, so that all of them hear of it if the engine throws.
  for (Arrival& arrival : arrivals) listen(arrival);
  for (Arrival& arrival : arrivals)
    engine_.add(arrival.id, std::move(arrival.request), arrival.time);
  if (aborts_all) {
    for (const auto& [id, listener] : listeners_) aborts.push_back({id});
  }
  for (const auto& [id, choice] : aborts) {
    for (RequestUpdate& last : engine_.abort(id, choice)) deliver(std::move(last));
  }
}

void EngineLoop::listen(Arrival& arrival) {
  const int choices = arrival.request.choices;
  listeners_.emplace(arrival.id, Listener{arrival.time, std::move(arrival.on_update),
                                          std::vector<bool>(choices), choices});
}

void EngineLoop::do_chores() {
  std::erase_if(unfinished_chores_, [](const Chore& chore) { return chore(); });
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
  const RequestId id = update.id;
  Listener& listener = listeners_.at(id);
  if (update.finish_reason) {
    listener.has_ended[update.choice] = true;
    --listener.open_choices;
    // Before the call, so that a client that has its answer finds its place in the queue free.
    const std::lock_guard lock(mutex_);
    --unfinished_;
  }
  listener.on_update(std::move(update));
  if (listener.open_choices == 0) listeners_.erase(id);
}

// Counts looks rather than time, so that a process that was frozen and resumed is not condemned.
void EngineLoop::watch() {
  constexpr int kLooks = 4;
  constexpr int kImagePatience = 10;
  const auto interval = std::chrono::duration<double>(options_.stall_timeout) / kLooks;
  std::unique_lock lock(mutex_);
  uint64_t last_seen = 0;
  int repeats = 0;
  while (repeats < kLooks * (engine_.is_reading_images() ? kImagePatience : 1)) {
    if (stopped_.wait_for(lock, interval, [this] { return stopping_ || failed_; })) return;
    repeats = in_step_ && steps_started_ == last_seen ? repeats + 1 : 0;
    last_seen = steps_started_;
  }
  fail(std::move(lock),
       fmt::format("a step made no progress for {:g} s", (interval * repeats).count()));
}

void EngineLoop::fail(std::unique_lock<std::mutex> lock, const std::string& reason) {
  if (std::exchange(failed_, true)) return;
  for (Arrival& arrival : std::exchange(arrivals_, {})) listen(arrival);
  unfinished_ = 0;
  std::vector<Chore> dropped = std::exchange(chores_, {});
  lock.unlock();
  dropped.clear();

  log::error("The engine failed: {}", reason);
  for (const auto& [id, listener] : std::exchange(listeners_, {})) {
    for (int choice = 0; choice < std::ssize(listener.has_ended); ++choice) {
      if (listener.has_ended[choice]) continue;
      listener.on_update({.id = id,
                          .choice = choice,
                          .timings = {.queued = listener.arrival},
                          .finish_reason = FinishReason::error,
                          .error = "The engine failed: " + reason});
    }
  }
  lock.lock();
  idle_ = true;
  lock.unlock();
  became_idle_.notify_all();
  if (options_.on_failure) options_.on_failure(reason);
}

}  // namespace tokenmill
