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

Engine::Engine(const EngineConfig& config, std::unique_ptr<Worker> worker, ThreadPool& pool)
    : config_(config),
      worker_(std::move(worker)),
      pool_(pool),
      scheduler_(config.scheduler),
      pacer_(config.row_work),
      samplers_(pool.size(), Sampler(config.logprobs_mode)),
      seed_source_(config.seed ? *config.seed : random_seed()) {
  check(config.max_model_len <= int64_t{config.scheduler.pages} * config.scheduler.page_tokens,
        "the KV cache holds a sequence of full length");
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
  const auto start = EngineClock::now();
  const Schedule& schedule = scheduler_.schedule(pacer_.limit());
  publish_statistics();

  worker_->submit(schedule.plan);
  list_tasks(schedule, start);
  worker_->collect([this](int first, std::span<float> logits) { read_logits(first, logits); });
  const auto end = EngineClock::now();
  pacer_.record(schedule.plan, end - start);

  scheduler_.complete();
  record_results(end);
  std::vector<RequestUpdate> updates = take_updates(schedule);
  count_step(static_cast<int>(schedule.plan.tokens.size()));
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
    const int end = span.first_position + span.row_count;
    for (int position = end - sequence.logit_count; position < end; ++position) {
      tasks_.push_back({sequence.id, &generation, position + 1});
    }
  }
}

void Engine::read_logits(int first, std::span<float> logits) {
  const size_t width = config_.vocab_size;
  pool_.parallel_for(static_cast<int>(logits.size() / width), [&](int row, int thread) {
    LogitTask& task = tasks_[first + row];
    task.result = task.generation->read_row(samplers_[thread], logits.subspan(row * width, width),
                                            scheduler_.tokens(task.id), task.position);
  });
}

void Engine::record_results(EngineClock::time_point now) {
  for (LogitTask& task : tasks_) {
    if (task.position == task.generation->prompt_length()) {
      statistics_.prompt_tokens += task.position;
    }
    const auto next = task.generation->record(std::move(task.result), task.position, now);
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
  worker_->release(scheduler_.trim());
}

void Engine::count_step(int tokens) {
  const auto bucket = std::ranges::lower_bound(kStepTokenBounds, tokens) - kStepTokenBounds.begin();
  ++statistics_.steps_by_tokens[bucket];
  statistics_.step_tokens += tokens;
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
