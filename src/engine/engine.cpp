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
  clear_abandoned_steps();
  publish_statistics();
  return updates;
}

Updates Engine::step() {
  if (!has_unfinished_requests()) return {};
  while (std::ssize(flights_) < config_.scheduler.steps_in_flight && launch_step()) {
  }
  if (flights_.empty()) {
    check(!unsettled_.empty(), "an empty step awaits a mask");
    mask_workers_.wait(kMaskWait);
  } else {
    land_step();
  }
  Updates updates;
  settle_jobs(updates);
  clear_abandoned_steps();
  mask_workers_.dispatch();  // Any mask that has not been started is behind a slow one.
  publish_statistics();
  return updates;
}

// Returns false if there is nothing to run.
bool Engine::launch_step() {
  Schedule& schedule = scheduler_.schedule(pacer_.limit(), !flights_.empty());
  publish_statistics();
  if (schedule.sequences.empty()) return false;
  if (landed_.empty()) landed_.emplace_back();
  flights_.splice(flights_.end(), landed_, landed_.begin());
  Flight& flight = flights_.back();
  if (speculator_) {
    flight.pass_time = speculator_->add_drafts(scheduler_, schedule, [this](SequenceId id) {
      const auto& [job, branch] = sequences_.owner(id);
      return job->drafted_choice(branch);
    });
  }
  flight.start = EngineClock::now();
  scheduler_.complete();
  std::swap(flight.schedule, schedule);
  prepare_jobs(flight);
  mask_workers_.dispatch();
  is_reading_images_ = !flight.schedule.plan.images.empty();
  worker_->submit(flight.schedule.plan);
  return true;
}

// Starts the masks that the step will need, and adds what the jobs know to its plan.
void Engine::prepare_jobs(Flight& flight) {
  auto& [plan, scheduled] = flight.schedule;
  std::vector<const Request*> requests;
  requests.reserve(scheduled.size());
  flight.catches_up.assign(scheduled.size(), false);
  for (size_t i = 0; i < scheduled.size(); ++i) {
    const SequenceSpan& span = plan.sequences[i];
    const auto& [job, branch] = sequences_.owner(scheduled[i].id);
    requests.push_back(&job->request());
    const int end = span.first_position + span.row_count;
    if (end < std::ssize(scheduler_.tokens(scheduled[i].id))) continue;
    flight.catches_up[i] = true;
    const auto tokens = std::span(plan.tokens).subspan(span.first_row, span.row_count);
    job->prepare_row(branch, tokens.last(scheduled[i].draft_count), mask_workers_);
  }
  set_prompt_inputs(plan, requests);
}

void Engine::land_step() {
  const Flight& flight = flights_.front();
  brief_jobs(flight);
  reader_.read_step(*worker_, flight.schedule, sequences_);
  const auto time = EngineClock::now() - flight.start;

  pacer_.record(flight.schedule.plan, time);
  if (speculator_) speculator_->record(flight.schedule, flight.pass_time, time);
  count_step(flight.schedule);
  landed_.splice(landed_.end(), flights_, flights_.begin());
}

// Tells the jobs what the step has done for them.
void Engine::brief_jobs(const Flight& flight) {
  for (size_t i = 0; i < flight.schedule.sequences.size(); ++i) {
    const ScheduledSequence& sequence = flight.schedule.sequences[i];
    const SequenceSpan& span = flight.schedule.plan.sequences[i];
    const auto [job, branch] = sequences_.owner_if_any(sequence.id);
    if (job == nullptr) continue;
    unsettled_.emplace(job->id(), job);
    const int end = span.first_position + span.row_count;
    if (job->note_scheduled(sequence.cached_tokens, end, flight.start)) {
      statistics_.prompt_tokens += job->request().prompt.size();
    }
    if (flight.catches_up[i]) job->expect_row(branch);
  }
}

// With no request left, nobody would call step() for the steps that are still in a pipeline.
void Engine::clear_abandoned_steps() {
  while (jobs_.empty() && !flights_.empty()) land_step();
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
  const auto uses_it = [id](const Flight& flight) {
    return std::ranges::count(flight.schedule.plan.sequences, id, &SequenceSpan::adapter) > 0;
  };
  if (entry->second > 0 || std::ranges::any_of(flights_, uses_it)) return false;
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
