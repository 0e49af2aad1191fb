#pragma once

#include <vector>

#include "plan/ids.h"

namespace tokenmill {

// What is reported as a logprob. Processed values follow penalties, temperature and truncation.
enum class LogprobsMode { raw_logprobs, raw_logits, processed_logprobs, processed_logits };

struct TokenLogprob {
  TokenId token = 0;
  float logprob = 0;  // Minus infinity for a token that processing ruled out.
  int rank = 0;       // From 1. Of equal tokens, the lower id ranks first.

  bool operator==(const TokenLogprob&) const = default;
};

struct PositionLogprobs {
  TokenLogprob chosen;
  std::vector<TokenLogprob> top;  // Best first. Holds `chosen` too if it ranks that high.

  bool operator==(const PositionLogprobs&) const = default;
};

}  // namespace tokenmill
