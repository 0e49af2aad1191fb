#include "engine/generation.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "sampling/random_draw.h"

namespace tokenmill {

Generation::Generation(RequestId id, const Request& request, EngineClock::time_point queued)
    : params_(request.sampling),
      choice_index_(request.choice_index),
      prompt_length_(static_cast<int>(request.prompt.size())),
      rules_(request.sampling, request.prompt),
      update_{.id = id, .timings = {.queued = queued}} {}

void Generation::note_scheduled(int cached_tokens, EngineClock::time_point now) {
  update_.cached_tokens = cached_tokens;
  if (!update_.timings.first_scheduled) update_.timings.first_scheduled = now;
}

RowResult Generation::read_row(Sampler& sampler, std::span<float> logits,
                               std::span<const TokenId> tokens, int position) {
  try {
    if (position < prompt_length_) {
      const TokenId known = tokens[position];
      return {{known, sampler.score(logits, known, *params_.prompt_logprobs)}};
    }
    if (params_.max_tokens == 0) return {};
    Sample sample = sampler.sample(logits, params_, rules_, draw_at(position));
    rules_.record_output(sample.token);
    return {std::move(sample)};
  } catch (const std::exception& failure) {
    return {.error = failure.what()};
  }
}

std::optional<TokenId> Generation::guess(Sampler& sampler, std::span<float> logits,
                                         int position) const {
  try {
    return sampler.pick(logits, params_, rules_, draw_at(position));
  } catch (const std::exception&) {
    return std::nullopt;  // Only the target's logits can fail a request.
  }
}

double Generation::draw_at(int position) const {
  return uniform_draw(*params_.seed, choice_index_, position);
}

std::optional<TokenId> Generation::record(RowResult result, int position,
                                          EngineClock::time_point now) {
  if (update_.finish_reason) return std::nullopt;
  if (!result.error.empty()) {
    update_.finish_reason = FinishReason::error;
    update_.error = std::move(result.error);
  } else if (position < prompt_length_) {
    update_.prompt_logprobs.push_back(std::move(*result.sample.logprobs));
  } else if (params_.max_tokens == 0) {
    update_.finish_reason = FinishReason::length;
  } else {
    record_token(std::move(result.sample), position + 1 - prompt_length_, now);
    if (!update_.finish_reason) return update_.tokens.back();
  }
  return std::nullopt;
}

void Generation::record_token(Sample sample, int outputs, EngineClock::time_point now) {
  const TokenId token = sample.token;
  update_.tokens.push_back(token);
  if (sample.logprobs) update_.logprobs.push_back(std::move(*sample.logprobs));
  if (!update_.timings.first_token) update_.timings.first_token = now;
  update_.timings.last_token = now;

  if (token == params_.eos_token_id && !params_.ignore_eos) {
    update_.finish_reason = FinishReason::stop;
  } else if (std::ranges::find(params_.stop_token_ids, token) != params_.stop_token_ids.end()) {
    update_.finish_reason = FinishReason::stop;
    update_.stop_token = token;
  } else if (outputs == params_.max_tokens) {
    update_.finish_reason = FinishReason::length;
  }
}

RequestUpdate Generation::take_update() {
  RequestUpdate next{
      .id = update_.id, .cached_tokens = update_.cached_tokens, .timings = update_.timings};
  return std::exchange(update_, std::move(next));
}

}  // namespace tokenmill
