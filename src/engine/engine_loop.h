#pragma once

#include <chrono>
#include <condition_variable>
#include <filesystem>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "base/error.h"
#include "base/thread_pool.h"
#include "engine/engine.h"

namespace tokenmill {

// The engine takes no more requests: it is draining or has failed. HTTP answers 503.
class EngineUnavailable : public Error {
 public:
  using Error::Error;
};

// The same, but only until the queue has room.
class QueueFull : public EngineUnavailable {
 public:
  using EngineUnavailable::EngineUnavailable;
};

struct EngineLoopOptions {
  // Counts running requests as well as waiting ones, as vLLM does, and each choice as one.
  int max_queued_requests = 4096;
  // A step that takes longer than this counts as the engine's death. One with images may take ten
  // times as long.
  std::chrono::milliseconds stall_timeout = std::chrono::minutes(10);
  // Called once if the engine throws or stalls, after every request has been failed. A stalled
  // thread can never be joined, so the process should then leave without destroying the loop.
  std::function<void(const std::string& reason)> on_failure;
};

// Runs an engine on a thread of its own, which sleeps when idle. Every member is thread-safe, and
// none but drain, load_adapter and the destructor waits for a step.
class EngineLoop {
 public:
  // Runs on one of the loop's threads, so it must be cheap and must not block or throw. It may
  // call submit and abort, and may run before submit has returned. A request's calls never
  // overlap, and the last for each of its choices has a finish reason.
  using UpdateCallback = std::function<void(RequestUpdate&&)>;

  // `engine` and `pool` must outlive the loop.
  EngineLoop(Engine& engine, const ThreadPool& pool, EngineLoopOptions options);
  EngineLoop(const EngineLoop&) = delete;
  EngineLoop& operator=(const EngineLoop&) = delete;
  // Aborts the requests that are left.
  ~EngineLoop();

  const EngineConfig& config() const { return engine_.config(); }
  EngineStatistics statistics() const;
  bool healthy() const;

  // Throws the InvalidRequest that submit would.
  void validate(const Request& request) const;

  // Throws InvalidRequest, QueueFull or EngineUnavailable, and then never calls `on_update`.
  RequestId submit(Request request, UpdateCallback on_update);

  // Ends the request before the next step, with FinishReason::abort; the running step's update may
  // still come first. Does nothing if the request has ended.
  void abort(RequestId id);
  // The same for one choice. A beam search ends only as a whole, and ignores this.
  void abort(RequestId id, int choice);

  // Later requests find nothing that was cached before. Running ones are not disturbed.
  void reset_prefix_cache();

  // Reads a PEFT adapter between two steps, and waits for that. Throws Error or EngineUnavailable.
  AdapterId load_adapter(const std::filesystem::path& folder);
  // Refuses the adapter to new requests at once, and frees it when the others have ended. Then
  // `on_freed` runs, on any thread, and must not block or throw. It also runs if the engine fails.
  void unload_adapter(AdapterId id, std::function<void()> on_freed = {});

  // Refuses new requests from now on, and waits for the others. Any left after `timeout` are
  // aborted, and the result is then false.
  bool drain(std::chrono::milliseconds timeout);

 private:
  struct Arrival {
    RequestId id = 0;
    Request request;
    EngineClock::time_point time;
    UpdateCallback on_update;
  };

  struct Listener {
    EngineClock::time_point arrival;
    UpdateCallback on_update;
    std::vector<bool> has_ended;  // By choice.
    int open_choices = 0;
  };

  struct Abort {
    RequestId id = 0;
    std::optional<int> choice;
  };

  // Runs on the engine's thread between steps, until it returns true.
  using Chore = std::function<bool()>;

  void require_adapter(AdapterId id) const;
  void post(Chore chore);
  void listen(Arrival& arrival);

  void run();
  bool await_work();
  void apply_inbox();
  void do_chores();
  bool run_step();
  void deliver(RequestUpdate&& update);
  void watch();
  void fail(std::unique_lock<std::mutex> lock, const std::string& reason);

  Engine& engine_;
  const EngineLoopOptions options_;
  // These belong to the engine's thread, except that the watchdog takes the first over during a
  // stalled step.
  std::unordered_map<RequestId, Listener> listeners_;
  std::vector<Chore> unfinished_chores_;

  mutable std::mutex mutex_;  // Guards the members from here to the threads.
  std::condition_variable work_arrived_;
  std::condition_variable became_idle_;
  std::condition_variable stopped_;
  std::vector<Arrival> arrivals_;
  std::vector<Abort> aborts_;
  std::vector<Chore> chores_;
  std::set<AdapterId> adapters_;  // Those that new requests may use.
  RequestId last_id_ = 0;
  int unfinished_ = 0;  // Choices.
  uint64_t steps_started_ = 0;
  bool in_step_ = false;
  bool idle_ = true;  // Every accepted request has had its last update.
  bool accepting_ = true;
  bool aborting_all_ = false;
  bool stopping_ = false;
  bool failed_ = false;

  std::thread thread_;
  std::thread watchdog_;
};

}  // namespace tokenmill
