#include "engine/engine.h"

#include <algorithm>
#include <random>
#include <utility>

#include "base/error.h"
#include "engine/jobs/beam_job.h"
#include "engine/jobs/pooling_job.h"
#include "engine/jobs/sampling_job.h"
#include "engine/prompt_inputs.h"
#include "engine/validation.h"
#include "sampling/random_draw.h"
#include "scheduler/page_needs.h"

namespace tokenmill {
namespace {

constexpr int64_t kNoSeed = -1;
// With nothing to run, this is how long a new request may go unnoticed for the sake of a mask.
constexpr std::chrono::milliseconds kMaskWait{1};

uint64_t random_seed() {
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

std::optional<Speculator> speculate(const SpeculationConfig& config,
                                    std::unique_ptr<Drafter> drafter) {
  if (!drafter) return std::nullopt;
  return Speculator(config, std::move(drafter));
}

}  // namespace

Engine::Engine(const EngineConfig& config, std::unique_ptr<Worker> worker, ThreadPool& pool,
               std::unique_ptr<Drafter> drafter)
    : config_(config),
      worker_(std::move(worker)),
      scheduler_(config.scheduler),
      pacer_(config.row_work),
      speculator_(speculate(config.speculation, std::move(drafter))),
      sequences_(scheduler_, speculator_ ? &speculator_->drafter() : nullptr),
      reader_(config, pool),
      seed_source_(config.seed ? *config.seed : random_seed()) {
  check(most_pages(config.scheduler, config.max_model_len) <= config.scheduler.pages,
        "the KV cache holds a sequence of full length");
  if (speculator_) statistics_.accepted_draft_tokens.resize(config.speculation.max_tokens);
  publish_statistics();
}

EngineStatistics Engine::statistics() const {
  const std::lock_guard lock(published_mutex_);
  return published_;
}

void Engine::validate(const Request& request) const { tokenmill::validate(request, config_); }

void Engine::add(RequestId id, Request request, EngineClock::time_point queued) {
  validate(request);
  check(!jobs_.contains(id), "request ids are unique");
  if (request.adapter != kNoAdapter) {
    if (!adapter_users_.contains(request.adapter)) refuse_unloaded_adapter();
    ++adapter_users_[request.adapter];
  }
  jobs_.emplace(id, make_job(id, std::move(request), queued));
  publish_statistics();
}

std::unique_ptr<Job> Engine::make_job(RequestId id, Request request,
                                      EngineClock::time_point queued) {
  SamplingParams& params = request.sampling;
  if (config_.pooling) {
    params = {};
    return std::make_unique<PoolingJob>(id, std::move(request), queued, sequences_,
                                        config_.pooling->rows);
  }
  if (params.seed.value_or(kNoSeed) == kNoSeed) {
    params.seed = static_cast<int64_t>(split_mix(seed_source_, seeds_given_++));
  }
  if (!params.max_tokens) params.max_tokens = config_.max_model_len - std::ssize(request.prompt);
  if (request.beam_search) {
    return std::make_unique<BeamJob>(id, std::move(request), queued, sequences_);
  }
  return std::make_unique<SamplingJob>(id, std::move(request), queued, sequences_,
                                       config_.vocab_size);
}

Updates Engine::abort(RequestId id, std::optional<int> choice) {
  const auto entry = jobs_.find(id);
  if (entry == jobs_.end()) return {};
  Job& job = *entry->second;
  Updates updates;
  choice ? job.abort_choice(*choice, updates) : job.abort(updates);
  retire_if_ended(job);
  publish_statistics();
  return updates;
}

Updates Engine::step() {
  if (!has_unfinished_requests()) return {};
  Schedule& schedule = scheduler_.schedule(pacer_.limit());
  publish_statistics();
  if (schedule.sequences.empty()) {
    check(!unsettled_.empty(), "an empty step awaits a mask");
    mask_workers_.wait(kMaskWait);
  } else {
    run_model(schedule);
  }
  Updates updates;
  settle_jobs(updates);
  mask_workers_.dispatch();  // Any mask that has not been started is behind a slow one.
  publish_statistics();
  return updates;
}

void Engine::run_model(Schedule& schedule) {
  if (speculator_) {
    speculator_->add_drafts(scheduler_, schedule, [this](SequenceId id) {
      const auto& [job, branch] = sequences_.owner(id);
      return job->drafted_choice(branch);
    });
  }
  const auto start = EngineClock::now();
  brief_jobs(schedule, start);
  mask_workers_.dispatch();
  is_reading_images_ = !schedule.plan.images.empty();
  worker_->submit(schedule.plan);
  reader_.read_step(*worker_, schedule, sequences_);
  const auto time = EngineClock::now() - start;

  pacer_.record(schedule.plan, time);
  if (speculator_) speculator_->record(schedule, time);
  scheduler_.complete();
  count_step(schedule);
}

// Tells the jobs what the step will do for them, and adds what they know to its plan.
void Engine::brief_jobs(Schedule& schedule, EngineClock::time_point now) {
  std::vector<const Request*> requests;
  requests.reserve(schedule.sequences.size());
  for (size_t i = 0; i < schedule.sequences.size(); ++i) {
    const ScheduledSequence& sequence = schedule.sequences[i];
    const SequenceSpan& span = schedule.plan.sequences[i];
    const auto& [job, branch] = sequences_.owner(sequence.id);
    requests.push_back(&job->request());
    unsettled_.emplace(job->id(), job);

    const int end = span.first_position + span.row_count;
    if (job->note_scheduled(sequence.cached_tokens, end, now)) {
      statistics_.prompt_tokens += job->request().prompt.size();
    }
    if (end < std::ssize(scheduler_.tokens(sequence.id))) continue;
    const auto tokens = std::span(schedule.plan.tokens).subspan(span.first_row, span.row_count);
    job->expect_row(branch, tokens.last(sequence.draft_count), mask_workers_);
  }
  set_prompt_inputs(schedule.plan, requests);
}

void Engine::settle_jobs(Updates& updates) {
  std::vector<Choice*> held;
  for (const auto& [id, job] : unsettled_) job->list_held(held);
  reader_.read_held(held);

  const auto now = EngineClock::now();
  for (const auto& [id, job] : std::exchange(unsettled_, {})) {
    const size_t first = updates.size();
    job->settle(now, updates);
    for (const RequestUpdate& update : std::span(updates).subspan(first)) {
      statistics_.generation_tokens += update.tokens.size();
      if (job->request().beam_search) continue;
      for (size_t i = 1; i < update.tokens.size(); ++i) ++statistics_.accepted_draft_tokens[i - 1];
    }
    held.clear();
    job->list_held(held);
    if (!held.empty()) unsettled_.emplace(id, job);
    retire_if_ended(*job);
  }
}

void Engine::retire_if_ended(Job& job) {
  if (!job.has_ended()) return;
  const RequestId id = job.id();
  if (job.request().adapter != kNoAdapter) --adapter_users_.at(job.request().adapter);
  unsettled_.erase(id);
  jobs_.erase(id);
  const std::vector<PageId> idle_pages = scheduler_.trim();
  worker_->release(idle_pages);
  if (speculator_) speculator_->drafter().release(idle_pages);
}

AdapterId Engine::load_adapter(const std::filesystem::path& folder) {
  worker_->load_adapter(next_adapter_, folder, config_.max_adapter_rank);
  adapter_users_.emplace(next_adapter_, 0);
  return next_adapter_++;
}

// Its cached pages can never be found again, and age out of the cache.
bool Engine::unload_adapter(AdapterId id) {
  const auto entry = adapter_users_.find(id);
  if (entry == adapter_users_.end()) return true;
  if (entry->second > 0) return false;
  adapter_users_.erase(entry);
  worker_->unload_adapter(id);
  return true;
}

void Engine::count_step(const Schedule& schedule) {
  const int tokens = static_cast<int>(schedule.plan.tokens.size());
  const auto bucket = std::ranges::lower_bound(kStepTokenBounds, tokens) - kStepTokenBounds.begin();
  ++statistics_.steps_by_tokens[bucket];
  statistics_.step_tokens += tokens;
  for (const ScheduledSequence& sequence : schedule.sequences) {
    statistics_.drafts += sequence.draft_count > 0 ? 1 : 0;
    statistics_.draft_tokens += sequence.draft_count;
  }
}

void Engine::publish_statistics() {
  const SchedulerCounters& counters = scheduler_.counters();
  statistics_.running_requests = scheduler_.running();
  statistics_.waiting_requests = scheduler_.waiting();
  statistics_.kv_cache_usage =
      static_cast<double>(scheduler_.pool().held()) / std::max(config_.scheduler.pages, 1);
  if (next_adapter_ > 0) {
    statistics_.running_adapters = scheduler_.running_adapters();
    statistics_.waiting_adapters = scheduler_.waiting_adapters();
  }
  statistics_.preemptions = counters.preemptions;
  statistics_.prefix_cache_queries = counters.queried_tokens;
  statistics_.prefix_cache_hits = counters.cached_tokens;
  const std::lock_guard lock(published_mutex_);
  published_ = statistics_;
}

}  // namespace tokenmill
