#pragma once

#include <optional>
#include <span>
#include <vector>

#include "sampling/distribution.h"
#include "sampling/logit_row.h"
#include "sampling/logit_rules.h"
#include "sampling/logprobs.h"
#include "sampling/sampling_params.h"

namespace tokenmill {

struct Sample {
  TokenId token = 0;
  std::optional<PositionLogprobs> logprobs;  // If the request asks for them.
};

// Turns one row of logits into a token. It holds only scratch memory: give each thread its own.
// A row that is not finite, or that the rules leave empty, throws Error.
class Sampler {
 public:
  explicit Sampler(LogprobsMode mode) : mode_(mode) {}

  // Changes `logits`. `uniform` is the position's draw, from [0, 1).
  Sample sample(std::span<float> logits, const SamplingParams& params, const LogitRules& rules,
                double uniform);

  // The same token, without logprobs.
  TokenId pick(std::span<float> logits, const SamplingParams& params, const LogitRules& rules,
               double uniform);

  // For a token that is already known, as in a prompt. Nothing is processed.
  PositionLogprobs score(std::span<const float> logits, TokenId token, int top_count);

 private:
  bool reports_processed() const;
  PositionLogprobs describe(TokenId token, int top_count);

  LogprobsMode mode_;
  LogitRow row_;
  Distribution distribution_;
  std::vector<float> raw_logits_;
  std::vector<float> weights_;
};

}  // namespace tokenmill
