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
                       const LogitRules& rules, const Draw& draw) {
  const bool needs_raw = draw.wants_likelihood || (params.logprobs && !reports_processed());
  const std::span<const float> raw = process(logits, rules, draw.mask, needs_raw);
  Sample sample{choose(params, draw.uniform)};

  if (needs_raw && raw.data() != logits.data()) row_.assign(raw);
  if (draw.wants_likelihood) sample.likelihood = normalizer()(raw[sample.token]);
  if (!params.logprobs) return sample;
  if (reports_processed()) {
    if (!params.is_greedy()) distribution_.apply_to(logits);
    row_.assign(logits);
  }
  describe({&sample, 1}, *params.logprobs);
  return sample;
}

TokenId Sampler::pick(std::span<float> logits, const SamplingParams& params,
                      const LogitRules& rules, double uniform) {
  process(logits, rules, {}, false);
  return choose(params, uniform);
}

std::vector<Sample> Sampler::best_tokens(std::span<float> logits, const SamplingParams& params,
                                         const LogitRules& rules, int count) {
  const bool needs_raw = params.logprobs && !reports_processed();
  const std::span<const float> raw = process(logits, rules, {}, needs_raw);
  const Normalizer logprob_of = normalizer();
  std::vector<Sample> samples;
  for (const Candidate& candidate : best_candidates(count)) {
    if (candidate.logit == kRuledOut) break;
    samples.push_back({.token = candidate.token, .likelihood = logprob_of(candidate.logit)});
  }
  const bool are_still_best = raw.data() == logits.data();
  if (!are_still_best) row_.assign(raw);
  if (params.logprobs) describe(samples, *params.logprobs, are_still_best);
  return samples;
}

PositionLogprobs Sampler::score(std::span<const float> logits, TokenId token, int top_count) {
  require_finite(logits);
  row_.assign(logits);
  Sample sample{token};
  describe({&sample, 1}, top_count);
  return std::move(*sample.logprobs);
}

std::span<float> Sampler::copy_of(std::span<const float> logits) {
  copy_.assign(logits.begin(), logits.end());
  return copy_;
}

bool Sampler::reports_processed() const {
  return mode_ == LogprobsMode::processed_logprobs || mode_ == LogprobsMode::processed_logits;
}

// Leaves the result in row_. If `keeps_raw`, returns the logits as they were before the rules.
std::span<const float> Sampler::process(std::span<float> logits, const LogitRules& rules,
                                        TokenMask mask, bool keeps_raw) {
  require_finite(logits);
  if (!mask.empty()) rule_out_masked(mask, logits);
  const bool saves_raw = keeps_raw && (rules.change_logits() || !mask.empty());
  if (saves_raw) raw_logits_.assign(logits.begin(), logits.end());
  rules.apply(logits, mask);
  row_.assign(logits);
  if (row_.best().logit == kRuledOut) {
    throw InvalidRequest("",
                         "No token is left to choose: between them, the request's grammar, "
                         "allowed_token_ids, bad_words and min_tokens rule out every one.");
  }
  return saves_raw ? std::span(raw_logits_) : logits;
}

TokenId Sampler::choose(const SamplingParams& params, double uniform) {
  if (params.is_greedy()) return row_.best().token;
  distribution_.assign(row_, params);
  return distribution_.pick(uniform);
}

Sampler::Normalizer Sampler::normalizer() {
  const float best = row_.best().logit;
  weights_.resize(row_.logits().size());
  exponentiate(row_.logits(), best, 1, weights_);
  return {best, static_cast<float>(std::log(sum(weights_)))};
}

std::span<const Candidate> Sampler::best_candidates(int count) {
  const int size = static_cast<int>(row_.logits().size());
  count = count == kAllLogprobs ? size : std::min(count, size);
  if (count == 0) return {};
  const std::span<Candidate> best = row_.shortlist(count);
  std::partial_sort(best.begin(), best.begin() + count, best.end(), kRanksBefore);
  return best.first(count);
}

// Finding a rank takes a pass over the row, unless the samples `are_best` and in order.
void Sampler::describe(std::span<Sample> samples, int top_count, bool are_best) {
  const bool normalizes =
      mode_ == LogprobsMode::raw_logprobs || mode_ == LogprobsMode::processed_logprobs;
  const Normalizer value_of = normalizes ? normalizer() : Normalizer();
  std::vector<TokenLogprob> top;
  for (const Candidate& candidate : best_candidates(top_count)) {
    top.push_back({candidate.token, value_of(candidate.logit), static_cast<int>(top.size()) + 1});
  }
  for (int place = 1; Sample & sample : samples) {
    const TokenId token = sample.token;
    const int rank = are_best ? place++ : row_.rank_of(token);
    sample.logprobs = {{token, value_of(row_.logits()[token]), rank}, top};
  }
}

}  // namespace tokenmill
