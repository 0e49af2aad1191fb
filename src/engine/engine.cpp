#include "engine/engine.h"

#include <algorithm>
#include <random>
#include <utility>

#include "base/error.h"
#include "sampling/random_draw.h"

namespace tokenmill {
namespace {

constexpr int64_t kNoSeed = -1;

uint64_t random_seed() {
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

void validate_length(const Request& request, int limit) {
  const int64_t prompt = std::ssize(request.prompt);
  const SamplingParams& params = request.sampling;
  const int64_t output = params.max_tokens.value_or(std::max(params.min_tokens, 1));
  if (prompt + output <= limit) return;
  const char* output_field = params.max_tokens ? "max_tokens" : "min_tokens";
  throw InvalidRequest(prompt < limit ? output_field : "prompt",
                       "This model's maximum context length is {} tokens. However, you requested "
                       "{} tokens ({} in the prompt, {} for the completion).",
                       limit, prompt + output, prompt, output);
}

}  // namespace

Engine::Engine(const EngineConfig& config, std::unique_ptr<Worker> worker, ThreadPool& pool,
               std::unique_ptr<Drafter> drafter)
    : config_(config),
      worker_(std::move(worker)),
      pool_(pool),
      scheduler_(config.scheduler),
      pacer_(config.row_work),
      samplers_(pool.size(), Sampler(config.logprobs_mode)),
      seed_source_(config.seed ? *config.seed : random_seed()) {
  check(config.max_model_len <= int64_t{config.scheduler.pages} * config.scheduler.page_tokens,
        "the KV cache holds a sequence of full length");
  if (!drafter) return;
  speculator_.emplace(config.speculation, std::move(drafter));
  statistics_.accepted_draft_tokens.resize(config.speculation.max_tokens);
  publish_statistics();
}

EngineStatistics Engine::statistics() const {
  const std::lock_guard lock(published_mutex_);
  return published_;
}

void Engine::validate(const Request& request) const {
  if (request.prompt.empty()) throw InvalidRequest("prompt", "The prompt cannot be empty.");
  validate_tokens(request.prompt, "prompt", config_.vocab_size);
  tokenmill::validate(request.sampling, config_.vocab_size, config_.max_logprobs);
  validate_length(request, config_.max_model_len);
}

void Engine::add(RequestId id, Request request, EngineClock::time_point queued) {
  validate(request);
  SamplingParams& params = request.sampling;
  if (params.seed.value_or(kNoSeed) == kNoSeed) {
    params.seed = static_cast<int64_t>(split_mix(seed_source_, seeds_given_++));
  }
  if (!params.max_tokens) params.max_tokens = config_.max_model_len - std::ssize(request.prompt);

  check(generations_.try_emplace(id, id, request, queued).second, "request ids are unique");
  if (speculator_) speculator_->drafter().add(id, request);
  scheduler_.add({.id = id,
                  .prompt = std::move(request.prompt),
                  .priority = request.priority,
                  .cache_salt = std::move(request.cache_salt),
                  .scores_prompt = params.prompt_logprobs.has_value()});
  publish_statistics();
}

std::optional<RequestUpdate> Engine::abort(RequestId id) {
  const auto entry = generations_.find(id);
  if (entry == generations_.end()) return std::nullopt;
  entry->second.abort();
  RequestUpdate update = entry->second.take_update();
  remove(id);
  publish_statistics();
  return update;
}

std::vector<RequestUpdate> Engine::step() {
  if (!has_unfinished_requests()) return {};
  const Schedule& schedule = scheduler_.schedule(pacer_.limit());
  publish_statistics();
  if (speculator_) speculator_->add_drafts(scheduler_, schedule, generations_);

  const auto start = EngineClock::now();
  worker_->submit(schedule.plan);
  list_tasks(schedule, start);
  worker_->collect([this](int first, std::span<float> logits) { read_logits(first, logits); });
  const auto end = EngineClock::now();
  pacer_.record(schedule.plan, end - start);
  if (speculator_) speculator_->record(schedule, end - start);

  scheduler_.complete();
  record_results(end);
  std::vector<RequestUpdate> updates = take_updates(schedule);
  count_step(schedule);
  publish_statistics();
  return updates;
}

void Engine::list_tasks(const Schedule& schedule, EngineClock::time_point now) {
  tasks_.clear();
  for (size_t i = 0; i < schedule.sequences.size(); ++i) {
    const ScheduledSequence& sequence = schedule.sequences[i];
    const SequenceSpan& span = schedule.plan.sequences[i];
    Generation& generation = generations_.at(sequence.id);
    generation.note_scheduled(sequence.cached_tokens, now);
    const int known_rows = span.row_count - sequence.draft_count;
    for (int row = span.row_count - sequence.logit_count; row < span.row_count; ++row) {
      tasks_.push_back({.id = sequence.id,
                        .generation = &generation,
                        .position = span.first_position + row + 1,
                        .input = schedule.plan.tokens[span.first_row + row],
                        .depth = std::max(row + 1 - known_rows, 0)});
    }
  }
}

// The rows of a draft are read in order, by the thread that has the row before them.
void Engine::read_logits(int first, std::span<float> logits) {
  const size_t width = config_.vocab_size;
  const int rows = static_cast<int>(logits.size() / width);
  const auto follows = [&](int row) {
    return row > 0 && row < rows && tasks_[first + row].depth > 0;
  };
  pool_.parallel_for(rows, [&](int row, int thread) {
    if (follows(row)) return;
    do {
      run_task(first + row, samplers_[thread], logits.subspan(row * width, width));
    } while (follows(++row));
  });
}

void Engine::run_task(size_t index, Sampler& sampler, std::span<float> logits) {
  LogitTask& task = tasks_[index];
  if (task.depth > 0) {
    const std::optional<RowResult>& before = tasks_[index - 1].result;
    if (!before || !before->error.empty() || before->sample.token != task.input) return;
  }
  task.result =
      task.generation->read_row(sampler, logits, scheduler_.tokens(task.id), task.position);
}

void Engine::record_results(EngineClock::time_point now) {
  for (LogitTask& task : tasks_) {
    if (!task.result || task.generation->has_ended()) continue;
    if (task.depth > 0) ++statistics_.accepted_draft_tokens[task.depth - 1];
    if (task.position == task.generation->prompt_length()) {
      statistics_.prompt_tokens += task.position;
    }
    const auto next = task.generation->record(std::move(*task.result), task.position, now);
    if (next) scheduler_.append(task.id, *next);
  }
}

std::vector<RequestUpdate> Engine::take_updates(const Schedule& schedule) {
  std::vector<RequestUpdate> updates;
  updates.reserve(schedule.sequences.size());
  for (const ScheduledSequence& sequence : schedule.sequences) {
    Generation& generation = generations_.at(sequence.id);
    if (!generation.has_update()) continue;
    const RequestUpdate& update = updates.emplace_back(generation.take_update());
    statistics_.generation_tokens += update.tokens.size();
    if (update.finish_reason) remove(sequence.id);
  }
  return updates;
}

void Engine::remove(RequestId id) {
  generations_.erase(id);
  scheduler_.remove(id);
  const std::vector<PageId> idle_pages = scheduler_.trim();
  worker_->release(idle_pages);
  if (!speculator_) return;
  speculator_->drafter().remove(id);
  speculator_->drafter().release(idle_pages);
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
      static_cast<double>(scheduler_.held_pages()) / config_.scheduler.pages;
  statistics_.preemptions = counters.preemptions;
  statistics_.prefix_cache_queries = counters.queried_tokens;
  statistics_.prefix_cache_hits = counters.cached_tokens;
  const std::lock_guard lock(published_mutex_);
  published_ = statistics_;
}

}  // namespace tokenmill
