#include "engine/jobs/job.h"

#include <utility>

namespace tokenmill {

Job::Job(RequestId id, Request request, EngineClock::time_point queued, Sequences& sequences)
    : id_(id),
      request_(std::move(request)),
      sequences_(sequences),
      prompt_logprobs_(request_.sampling.prompt_logprobs ? prompt_length() - 1 : 0),
      reports_(request_.choices, {.timings = {.queued = queued}}),
      open_choices_(request_.choices) {}

bool Job::note_scheduled(int cached_tokens, int end_position, EngineClock::time_point now) {
  cached_tokens_ = cached_tokens;
  if (!first_scheduled_) first_scheduled_ = now;
  return end_position >= prompt_length() && !std::exchange(has_read_prompt_, true);
}

void Job::read_row(int branch, const OutputRow& row, Sampler& sampler) {
  try {
    const std::optional<int>& top_count = request_.sampling.prompt_logprobs;
    if (!top_count || row.position >= prompt_length()) return read_output(branch, row, sampler);
    prompt_logprobs_[row.position - 1] =
        sampler.score(row.values, request_.prompt[row.position], *top_count);
  } catch (const std::exception& failure) {
    const std::lock_guard lock(failure_mutex_);
    end_with_failure(failure_, failure);
  }
}

void Job::settle(EngineClock::time_point now, Updates& updates) {
  if (failure_.finish_reason) return end_all(failure_, updates);
  advance(now, updates);
}

void Job::note_tokens(int choice, EngineClock::time_point now) {
  RequestTimings& timings = reports_[choice].timings;
  if (!timings.first_token) timings.first_token = now;
  timings.last_token = now;
}

void Job::report(int choice, RequestUpdate update, Updates& updates) {
  Reports& reports = reports_[choice];
  update.id = id_;
  update.choice = choice;
  update.cached_tokens = cached_tokens_;
  update.timings = reports.timings;
  update.timings.first_scheduled = first_scheduled_;
  const bool has_scores = has_read_prompt_ && !failure_.finish_reason;
  if (!std::exchange(reports.has_begun, true) && has_scores) {
    update.prompt_logprobs =
        open_choices_ == 1 ? std::exchange(prompt_logprobs_, {}) : prompt_logprobs_;
  }
  reports.has_ended = update.finish_reason.has_value();
  updates.push_back(std::move(update));
  if (reports.has_ended && --open_choices_ == 0) remove_sequences();
}

void Job::end_all(const RequestUpdate& ending, Updates& updates) {
  for (int choice = 0; choice < request_.choices; ++choice) {
    if (is_open(choice)) report(choice, ending, updates);
  }
}

}  // namespace tokenmill
