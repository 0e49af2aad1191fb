#pragma once

#include <span>
#include <vector>

#include "sampling/logit_row.h"
#include "sampling/sampling_params.h"

namespace tokenmill {

// What temperature, min_p, top_k and top_p leave of a row. Its buffers are reused from row to row.
class Distribution {
 public:
  // `params` is not greedy, and the row's best logit is finite.
  void assign(LogitRow& row, const SamplingParams& params);

  // The token whose share of [0, 1) holds `uniform`, with the tokens laid out by id.
  TokenId pick(double uniform) const;

  // Scales the row's logits by the temperature, and rules out those that were dropped.
  void apply_to(std::span<float> logits) const;

 private:
  float find_floor(LogitRow& row, const SamplingParams& params);
  void keep_nucleus(LogitRow& entries, double top_p);
  TokenId token_at(size_t entry) const;

  float scale_ = 1;
  Candidate last_kept_;
  // The entries are the whole row, and `tokens_` is then empty, or else those that reach a floor.
  std::vector<TokenId> tokens_;
  std::vector<float> logits_;
  LogitRow shortened_;
  std::vector<float> weight_buffer_;
  std::span<float> weights_;  // Per entry. Not normalized, and zero where dropped.
};

}  // namespace tokenmill
