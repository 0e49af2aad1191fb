#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "sampling/row_kernels.h"
#include "sampling/sampling_params.h"

namespace tokenmill {

// What one sequence does to its logits before a token is chosen: allowed tokens, bad words, biases,
// min_tokens and the penalties, in that order. Only the tokens that a rule names are visited.
class LogitRules {
 public:
  // `params` must outlive this and its copies.
  LogitRules(const SamplingParams& params, std::span<const TokenId> prompt);

  void record_output(TokenId token);

  bool change_logits() const;
  // `mask` is what a grammar has left of the logits, if there is one. Its text cannot go on past
  // EOS, so ignore_eos then rules EOS out; but once only stop tokens are left, they stay.
  void apply(std::span<float> logits, TokenMask mask = {}) const;

 private:
  struct SeenToken {
    TokenId token = 0;
    int outputs = 0;
  };

  SeenToken& seen(TokenId token);
  bool is_too_short() const { return std::ssize(output_) < params_->min_tokens; }
  bool has_only_stop_tokens(TokenMask mask) const;
  void rule_out_bad_words(std::span<float> logits) const;
  void rule_out_stops(std::span<float> logits, TokenMask mask) const;
  void apply_penalties(std::span<float> logits) const;

  const SamplingParams* params_;
  std::vector<TokenId> allowed_;      // Ascending. Empty allows all.
  std::vector<TokenId> stop_tokens_;  // Ascending, with EOS.
  std::vector<TokenId> output_;
  std::vector<SeenToken> seen_;  // Empty without a penalty.
  std::unordered_map<TokenId, size_t> seen_index_;
};

}  // namespace tokenmill
