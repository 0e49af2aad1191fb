#pragma once

#include <atomic>
#include <filesystem>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "engine/drafting/speculator.h"
#include "engine/engine_config.h"
#include "engine/jobs/job.h"
#include "engine/mask_workers.h"
#include "engine/request.h"
#include "engine/row_reader.h"
#include "engine/statistics.h"
#include "engine/step_pacer.h"
#include "engine/worker.h"
#include "scheduler/scheduler.h"

namespace tokenmill {

// Turns requests into tokens, one step at a time. The members up to validate may be called from
// any thread at any time; the others belong to one thread.
class Engine {
 public:
  // The KV cache must hold a sequence of max_model_len, so that every valid request can finish.
  // Without a drafter there is no speculation.
  Engine(const EngineConfig& config, std::unique_ptr<Worker> worker, ThreadPool& pool,
         std::unique_ptr<Drafter> drafter = nullptr);

  const EngineConfig& config() const { return config_; }
  EngineStatistics statistics() const;
  bool is_reading_images() const { return is_reading_images_; }
  // As in Worker.
  void on_worker_failure(const Worker::FailureListener& listener) { worker_->on_failure(listener); }
  void dismiss_workers() { worker_->dismiss(); }

  // Throws InvalidRequest for a request that is malformed or could never fit.
  void validate(const Request& request) const;

  // Validates too. `id` must differ from those of unfinished requests.
  void add(RequestId id, Request request, EngineClock::time_point queued = EngineClock::now());
  // Ends one choice, or all. Returns the last update of each that had not ended.
  Updates abort(RequestId id, std::optional<int> choice = {});
  bool has_unfinished_requests() const { return !jobs_.empty(); }

  // Plans and starts steps until each stage has one, then samples and records the oldest. If every
  // request awaits a grammar's mask, it waits for a moment instead. If it throws, the engine is of
  // no further use.
  Updates step();

  void reset_prefix_cache() { scheduler_.reset_prefix_cache(); }

  // Throws Error, and changes nothing, if the adapter does not fit the model.
  AdapterId load_adapter(const std::filesystem::path& folder);
  // Returns false, and does nothing, while a request uses the adapter.
  bool unload_adapter(AdapterId id);

 private:
  // A step that the worker has, and whose results have not been read.
  struct Flight {
    Schedule schedule;
    std::vector<bool> catches_up;  // By sequence.
    Speculator::PassTime pass_time;
    EngineClock::time_point start;
  };

  std::unique_ptr<Job> make_job(RequestId id, Request request, EngineClock::time_point queued);
  bool launch_step();
  void prepare_jobs(Flight& flight);
  void land_step();
  void brief_jobs(const Flight& flight);
  void clear_abandoned_steps();
  void settle_jobs(Updates& updates);
  void retire_if_ended(Job& job);
  void count_step(const Schedule& schedule);
  void publish_statistics();

  const EngineConfig config_;
  std::unique_ptr<Worker> worker_;
  Scheduler scheduler_;
  StepPacer pacer_;
  std::optional<Speculator> speculator_;
  Sequences sequences_;
  RowReader reader_;
  MaskWorkers mask_workers_;
  std::map<RequestId, std::unique_ptr<Job>> jobs_;
  std::map<RequestId, Job*> unsettled_;  // Those in the current step, and those that hold a row.
  std::list<Flight> flights_;            // Oldest first.
  std::list<Flight> landed_;             // Kept for their memory.
  std::map<AdapterId, int> adapter_users_;
  AdapterId next_adapter_ = 0;
  uint64_t seed_source_;
  uint64_t seeds_given_ = 0;
  std::atomic<bool> is_reading_images_ = false;

  EngineStatistics statistics_;
  mutable std::mutex published_mutex_;
  EngineStatistics published_;
};

}  // namespace tokenmill
