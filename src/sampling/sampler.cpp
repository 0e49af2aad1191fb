#include "sampling/sampler.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "sampling/row_kernels.h"

namespace tokenmill {
namespace {

void require_finite(std::span<const float> logits) {
  if (!all_finite(logits)) throw Error("The model produced logits that are NaN or infinite.");
}

}  // namespace

Sample Sampler::sample(std::span<float> logits, const SamplingParams& params,
                       const LogitRules& rules, double uniform) {
  const bool saves_raw = params.logprobs && !reports_processed() && rules.change_logits();
  if (saves_raw) raw_logits_.assign(logits.begin(), logits.end());
  const TokenId token = pick(logits, params, rules, uniform);
  if (!params.logprobs) return {token};

  if (saves_raw) {
    row_.assign(raw_logits_);
  } else if (reports_processed() && !params.is_greedy()) {
    distribution_.apply_to(logits);
    row_.assign(logits);
  }
  return {token, describe(token, *params.logprobs)};
}

TokenId Sampler::pick(std::span<float> logits, const SamplingParams& params,
                      const LogitRules& rules, double uniform) {
  require_finite(logits);
  rules.apply(logits);
  row_.assign(logits);
  if (row_.best().logit == kRuledOut) throw Error("The request's rules leave no token to choose.");
  if (params.is_greedy()) return row_.best().token;
  distribution_.assign(row_, params);
  return distribution_.pick(uniform);
}

PositionLogprobs Sampler::score(std::span<const float> logits, TokenId token, int top_count) {
  require_finite(logits);
  row_.assign(logits);
  return describe(token, top_count);
}

bool Sampler::reports_processed() const {
  return mode_ == LogprobsMode::processed_logprobs || mode_ == LogprobsMode::processed_logits;
}

PositionLogprobs Sampler::describe(TokenId token, int top_count) {
  const std::span<const float> logits = row_.logits();
  float shift = 0;
  float log_total = 0;
  if (mode_ == LogprobsMode::raw_logprobs || mode_ == LogprobsMode::processed_logprobs) {
    shift = row_.best().logit;
    weights_.resize(logits.size());
    exponentiate(logits, shift, 1, weights_);
    log_total = static_cast<float>(std::log(sum(weights_)));
  }
  const auto entry = [&](TokenId id, int rank) {
    return TokenLogprob{id, (logits[id] - shift) - log_total, rank};
  };

  PositionLogprobs result{entry(token, row_.rank_of(token))};
  const int size = static_cast<int>(logits.size());
  const int count = top_count == kAllLogprobs ? size : std::min(top_count, size);
  if (count == 0) return result;
  const std::span<Candidate> best = row_.shortlist(count);
  std::partial_sort(best.begin(), best.begin() + count, best.end(), kRanksBefore);
  result.top.reserve(count);
  for (int i = 0; i < count; ++i) result.top.push_back(entry(best[i].token, i + 1));
  return result;
}

}  // namespace tokenmill
