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

// What is particular to one position.
struct Draw {
  double uniform = 0;  // From [0, 1).
  TokenMask mask;      // Empty for none. It comes before everything else, raw logprobs included.
  bool wants_likelihood = false;
};

struct Sample {
  TokenId token = 0;
  std::optional<PositionLogprobs> logprobs;  // If the request asks for them.
  float likelihood = 0;                      // The token's logprob, to rank sequences by.
};

// Turns one row of logits into a token. It holds only scratch memory: give each thread its own.
// A row that is not finite throws Error, and one that the rules leave empty InvalidRequest.
class Sampler {
 public:
  explicit Sampler(LogprobsMode mode) : mode_(mode) {}

  // Changes `logits`. The likelihood is taken before the rules.
  Sample sample(std::span<float> logits, const SamplingParams& params, const LogitRules& rules,
                const Draw& draw);

  // The same token, without logprobs or a mask.
  TokenId pick(std::span<float> logits, const SamplingParams& params, const LogitRules& rules,
               double uniform);

  // The best `count` tokens, or all that the rules leave, with their likelihoods after the rules.
  std::vector<Sample> best_tokens(std::span<float> logits, const SamplingParams& params,
                                  const LogitRules& rules, int count);

  // For a token that is already known, as in a prompt. Nothing is processed.
  PositionLogprobs score(std::span<const float> logits, TokenId token, int top_count);

  // A copy to work on, which lasts until the next.
  std::span<float> copy_of(std::span<const float> logits);

 private:
  // Turns one row's logits into logprobs, or by default leaves them.
  struct Normalizer {
    float best = 0;
    float log_total = 0;

    float operator()(float logit) const { return (logit - best) - log_total; }
  };

  bool reports_processed() const;
  std::span<const float> process(std::span<float> logits, const LogitRules& rules, TokenMask mask,
                                 bool keeps_raw);
  TokenId choose(const SamplingParams& params, double uniform);
  Normalizer normalizer();
  std::span<const Candidate> best_candidates(int count);
  void describe(std::span<Sample> samples, int top_count, bool are_best = false);

  LogprobsMode mode_;
  LogitRow row_;
  Distribution distribution_;
  std::vector<float> raw_logits_;
  std::vector<float> weights_;
  std::vector<float> copy_;
};

}  // namespace tokenmill
