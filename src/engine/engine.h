#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/thread_pool.h"
#include "engine/drafting/speculator.h"
#include "engine/engine_config.h"
#include "engine/generation.h"
#include "engine/request.h"
#include "engine/statistics.h"
#include "engine/step_pacer.h"
#include "engine/worker.h"
#include "sampling/sampler.h"
#include "scheduler/scheduler.h"

namespace tokenmill {

// Turns requests into tokens, one step at a time. config, statistics and validate may be called
// from any thread at any time; the other members belong to one thread.
class Engine {
 public:
  // The KV cache must hold a sequence of max_model_len, so that every valid request can finish.
  // Without a drafter there is no speculation.
  Engine(const EngineConfig& config, std::unique_ptr<Worker> worker, ThreadPool& pool,
         std::unique_ptr<Drafter> drafter = nullptr);

  const EngineConfig& config() const { return config_; }
  EngineStatistics statistics() const;

  // Throws InvalidRequest for a request that is malformed or could never fit.
  void validate(const Request& request) const;

  // Validates too. `id` must differ from those of unfinished requests.
  void add(RequestId id, Request request, EngineClock::time_point queued = EngineClock::now());
  // Returns the request's last update, or nothing if it had already ended.
  std::optional<RequestUpdate> abort(RequestId id);
  bool has_unfinished_requests() const { return !generations_.empty(); }

  // Plans, runs, samples and records one step. If it throws, the engine is of no further use.
  std::vector<RequestUpdate> step();

 private:
  struct LogitTask {
    RequestId id = 0;
    Generation* generation = nullptr;
    int position = 0;  // The one that the logits predict.
    TokenId input = 0;
    int depth = 0;  // From 1 if `input` is a draft token, which the task before must confirm.
    std::optional<RowResult> result;  // None for a row that follows a wrong guess.
  };

  void list_tasks(const Schedule& schedule, EngineClock::time_point now);
  void read_logits(int first, std::span<float> logits);
  void run_task(size_t index, Sampler& sampler, std::span<float> logits);
  void record_results(EngineClock::time_point now);
  std::vector<RequestUpdate> take_updates(const Schedule& schedule);
  void remove(RequestId id);
  void count_step(const Schedule& schedule);
  void publish_statistics();

  const EngineConfig config_;
  std::unique_ptr<Worker> worker_;
  ThreadPool& pool_;
  Scheduler scheduler_;
  StepPacer pacer_;
  std::optional<Speculator> speculator_;
  std::vector<Sampler> samplers_;  // One per thread.
  std::unordered_map<RequestId, Generation> generations_;
  std::vector<LogitTask> tasks_;  // One per logit row of the current step.
  uint64_t seed_source_;
  uint64_t seeds_given_ = 0;

  EngineStatistics statistics_;
  mutable std::mutex published_mutex_;
  EngineStatistics published_;
};

}  // namespace tokenmill
