#pragma once

#include <optional>
#include <span>
#include <string>

#include "engine/request.h"
#include "sampling/logit_rules.h"
#include "sampling/sampler.h"

namespace tokenmill {

// What one row of logits gave.
struct RowResult {
  Sample sample;
  std::string error;  // Set instead, if the row could not be used.
};

// One request inside the engine: how it samples, when it ends, and what it has yet to report.
class Generation {
 public:
  // The request has a seed and a max_tokens by now.
  Generation(RequestId id, const Request& request, EngineClock::time_point queued);

  void note_scheduled(int cached_tokens, EngineClock::time_point now);

  // Reads the logits that predict `position`, given the sequence's known `tokens`. Rows within
  // the prompt may be read at once, each with a sampler of its own; later ones only in order.
  RowResult read_row(Sampler& sampler, std::span<float> logits, std::span<const TokenId> tokens,
                     int position);
  // What another model's logits would give at `position`, under the rules as they stand now.
  std::optional<TokenId> guess(Sampler& sampler, std::span<float> logits, int position) const;
  // Takes the results in order. Returns the token to generate from, if the request goes on.
  std::optional<TokenId> record(RowResult result, int position, EngineClock::time_point now);
  void abort() { update_.finish_reason = FinishReason::abort; }

  int prompt_length() const { return prompt_length_; }
  int max_length() const { return prompt_length_ + params_.max_tokens.value_or(0); }
  bool has_ended() const { return update_.finish_reason.has_value(); }
  bool has_update() const { return !update_.tokens.empty() || update_.finish_reason; }
  RequestUpdate take_update();

 private:
  double draw_at(int position) const;
  void record_token(Sample sample, int outputs, EngineClock::time_point now);

  SamplingParams params_;
  int choice_index_;
  int prompt_length_;
  LogitRules rules_;
  RequestUpdate update_;
};

}  // namespace tokenmill
