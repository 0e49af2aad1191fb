#include "engine/jobs/choice.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "sampling/random_draw.h"

namespace tokenmill {

void end_with_failure(RequestUpdate& update, const std::exception& failure) {
  update.finish_reason = FinishReason::error;
  update.error = failure.what();
  if (const auto* invalid = dynamic_cast<const InvalidRequest*>(&failure)) {
    update.invalid_field = invalid->field();
  }
}

// Nothing can follow EOS in a grammar, so it cannot be ignored there.
bool end_if_stop_token(RequestUpdate& update, const Request& request, TokenId token) {
  const SamplingParams& params = request.sampling;
  if (token != params.eos_token_id || (params.ignore_eos && !request.constraint)) {
    if (std::ranges::count(params.stop_token_ids, token) == 0) return false;
    update.stop_token = token;
  }
  update.finish_reason = FinishReason::stop;
  return true;
}

Choice::Choice(const Request& request, int index, int vocab_size)
    : request_(request),
      index_(index),
      length_(prompt_length()),
      last_token_(request.prompt.back()),
      rules_(request.sampling, request.prompt) {
  if (request.constraint) masks_ = std::make_shared<SequenceMasks>(request.constraint, vocab_size);
}

void Choice::ask_for_masks(std::span<const TokenId> draft, MaskWorkers& workers) {
  if (!masks_) return;
  masks_->ask(draft);
  workers.post(masks_);
}

void Choice::read_row(Sampler& sampler, const OutputRow& row) {
  if (has_ended_ || row.position != length_ || row.input != last_token_) return;
  if (has_mask()) return sample(sampler, row.values);
  hold(std::make_shared<std::vector<float>>(row.values.begin(), row.values.end()));
}

void Choice::read_held(Sampler& sampler) {
  sample(sampler, sampler.copy_of(*std::exchange(held_, nullptr)));
}

void Choice::sample(Sampler& sampler, std::span<float> logits) {
  try {
    if (length_ < max_length()) {
      const Draw draw{draw_at(length_), masks_ ? masks_->next() : TokenMask(),
                      request_.reports_likelihoods};
      record(sampler.sample(logits, request_.sampling, rules_, draw));
    }
    if (length_ == max_length() && !update_.finish_reason) {
      update_.finish_reason = FinishReason::length;
    }
  } catch (const std::exception& failure) {
    end_with_failure(update_, failure);
  }
  has_ended_ = update_.finish_reason.has_value();
}

void Choice::record(Sample sample) {
  ++length_;
  last_token_ = sample.token;
  rules_.record_output(sample.token);
  if (masks_) masks_->record_output(sample.token);
  update_.tokens.push_back(sample.token);
  if (sample.logprobs) update_.logprobs.push_back(std::move(*sample.logprobs));
  if (request_.reports_likelihoods) update_.likelihoods.push_back(sample.likelihood);
  end_if_stop_token(update_, request_, sample.token);
}

std::optional<TokenId> Choice::guess(Sampler& sampler, std::span<float> logits,
                                     int position) const {
  try {
    return sampler.pick(logits, request_.sampling, rules_, draw_at(position));
  } catch (const std::exception&) {
    return std::nullopt;  // Only the target's logits can fail a request.
  }
}

double Choice::draw_at(int position) const {
  return uniform_draw(*request_.sampling.seed, index_, position);
}

RequestUpdate Choice::take_update() { return std::exchange(update_, {}); }

}  // namespace tokenmill
