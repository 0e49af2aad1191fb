#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "sampling/sampling_params.h"

namespace tokenmill {

// What one request does to its logits before a token is chosen: allowed tokens, biases, min_tokens
// and the penalties, in that order. Only the tokens that a rule names are visited.
class LogitRules {
 public:
  LogitRules(const SamplingParams& params, std::span<const TokenId> prompt);

  void record_output(TokenId token);

  bool change_logits() const;
  void apply(std::span<float> logits) const;

 private:
  struct SeenToken {
    TokenId token = 0;
    int outputs = 0;
  };

  SeenToken& seen(TokenId token);
  void apply_penalties(std::span<float> logits) const;

  std::vector<TokenId> allowed_;  // Ascending. Empty allows all.
  std::vector<LogitBias> biases_;
  std::vector<TokenId> stop_tokens_;
  int outputs_before_stop_;

  double repetition_penalty_;
  float frequency_penalty_;
  float presence_penalty_;
  std::vector<SeenToken> seen_;  // Empty without a penalty.
  std::unordered_map<TokenId, size_t> seen_index_;
};

}  // namespace tokenmill
