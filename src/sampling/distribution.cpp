#include "sampling/distribution.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "sampling/row_kernels.h"

namespace tokenmill {
namespace {

// The lower bound is vLLM's. The upper one keeps the inverse a normal float.
constexpr double kMinTemperature = 0.01;
constexpr double kMaxTemperature = 1e30;

// A range of logits that holds the last token of the nucleus.
struct Band {
  float floor = kRuledOut;
  float ceiling = kAboveAll;
  double weight_above = 0;
};

// Halves the band, one vectorized pass at a time, until sorting what is in it is cheap. Even a flat
// distribution takes only about ten passes.
Band narrow_band(const LogitRow& entries, std::span<const float> weights, double wanted,
                 float floor) {
  constexpr int kFewEntries = 128;
  constexpr int kMaxPasses = 32;
  const std::span<const float> logits = entries.logits();
  Band band{floor, std::nextafter(entries.best().logit, kAboveAll)};
  int from_floor = static_cast<int>(logits.size());
  int from_ceiling = 0;
  for (int pass = 0; pass < kMaxPasses && from_floor - from_ceiling > kFewEntries; ++pass) {
    const float middle = band.floor / 2 + band.ceiling / 2;
    if (!(middle > band.floor && middle < band.ceiling)) break;
    const double weight = sum_at_least(logits, weights, middle);
    if (weight >= wanted) {
      band.floor = middle;
      from_floor = count_at_least(logits, middle);
    } else {
      band.ceiling = middle;
      band.weight_above = weight;
      from_ceiling = count_at_least(logits, middle);
    }
  }
  return band;
}

}  // namespace

void Distribution::assign(LogitRow& row, const SamplingParams& params) {
  scale_ = static_cast<float>(1 / std::clamp(params.temperature, kMinTemperature, kMaxTemperature));
  last_kept_ = {find_floor(row, params), std::numeric_limits<TokenId>::max()};

  tokens_.clear();
  if (last_kept_.logit != kRuledOut) {
    logits_.clear();
    for (const Candidate& kept : row.between(last_kept_.logit)) {
      tokens_.push_back(kept.token);
      logits_.push_back(kept.logit);
    }
    shortened_.assign(logits_);
  }
  LogitRow& entries = tokens_.empty() ? row : shortened_;

  weight_buffer_.resize(row.logits().size());
  weights_ = std::span(weight_buffer_).first(entries.logits().size());
  exponentiate(entries.logits(), entries.best().logit, scale_, weights_);
  if (params.top_p < 1) keep_nucleus(entries, params.top_p);
}

// min_p and top_k each drop the logits below some value.
float Distribution::find_floor(LogitRow& row, const SamplingParams& params) {
  float floor = kRuledOut;
  if (params.min_p > 0) {
    floor = row.best().logit + static_cast<float>(std::log(params.min_p)) / scale_;
  }
  if (params.top_k > 0 && params.top_k < std::ssize(row.logits())) {
    const std::span<Candidate> shortlist = row.shortlist(params.top_k);
    const auto last = shortlist.begin() + params.top_k - 1;
    std::nth_element(shortlist.begin(), last, shortlist.end(), kRanksBefore);
    floor = std::max(floor, last->logit);
  }
  return floor;
}

// Keeps the fewest best entries whose share of the weight reaches top_p.
void Distribution::keep_nucleus(LogitRow& entries, double top_p) {
  const std::span<const float> logits = entries.logits();
  const double total = sum(weights_);
  const double wanted = top_p * total;
  // All the entries that are lighter than this cannot add up to the share that goes.
  const double negligible = (1 - top_p) * total / static_cast<double>(2 * logits.size());
  const float floor = entries.best().logit + static_cast<float>(std::log(negligible)) / scale_;
  const Band band = narrow_band(entries, weights_, wanted, floor);

  const std::span<Candidate> within = entries.between(band.floor, band.ceiling);
  std::sort(within.begin(), within.end(), kRanksBefore);
  size_t last = 0;
  double weight = band.weight_above + weights_[within[0].token];
  while (weight < wanted && last + 1 < within.size()) weight += weights_[within[++last].token];

  zero_below(logits, within[last].logit, weights_);
  for (const Candidate& dropped : within.subspan(last + 1)) weights_[dropped.token] = 0;
  last_kept_ = {within[last].logit, token_at(within[last].token)};
}

TokenId Distribution::pick(double uniform) const {
  constexpr size_t kStride = 8 * kRowBlock;
  const auto stretch = [&](size_t start) {
    return weights_.subspan(start, std::min(kStride, weights_.size() - start));
  };
  double rest = uniform * sum(weights_);
  size_t entry = 0;
  for (; entry + kStride < weights_.size(); entry += kStride) {
    const double weight = sum(stretch(entry));
    if (rest < weight) break;
    rest -= weight;
  }
  for (; entry < weights_.size(); ++entry) {
    if (rest < weights_[entry]) return token_at(entry);
    rest -= weights_[entry];
  }
  // Rounding carried the point past the end.
  while (weights_[--entry] == 0) {
  }
  return token_at(entry);
}

void Distribution::apply_to(std::span<float> logits) const {
  for (TokenId token = 0; token < std::ssize(logits); ++token) {
    const bool dropped = kRanksBefore(last_kept_, {logits[token], token});
    logits[token] = dropped ? kRuledOut : logits[token] * scale_;
  }
}

TokenId Distribution::token_at(size_t entry) const {
  return tokens_.empty() ? static_cast<TokenId>(entry) : tokens_[entry];
}

}  // namespace tokenmill
