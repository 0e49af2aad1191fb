#include "backend/routing.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tokenmill {
namespace {

// Below every rank that an expert or a group can have.
constexpr float kRuledOut = -std::numeric_limits<float>::infinity();
constexpr float kLowestRank = std::numeric_limits<float>::lowest() / 2;  // Two may be added.
// DeepSeek's guard against sigmoids that are all zero.
constexpr float kLeastTotal = 1e-20F;

float sigmoid(float logit) { return 1 / (1 + std::exp(-logit)); }

void to_scores(Scoring scoring, std::span<float> logits) {
  if (scoring == Scoring::sigmoid) {
    for (float& logit : logits) logit = sigmoid(logit);
    return;
  }
  const float peak = std::ranges::max(logits);
  float total = 0;
  for (float& logit : logits) {
    logit = std::exp(logit - peak);
    total += logit;
  }
  for (float& score : logits) score /= total;
}

// Rules out the best of `ranks`, and returns its index.
int take_best(std::span<float> ranks) {
  const auto best = std::ranges::max_element(ranks);
  *best = kRuledOut;
  return static_cast<int>(best - ranks.begin());
}

float rank_of_group(GroupScore score, std::span<const float> ranks) {
  float best = kLowestRank;
  float second = kLowestRank;
  for (const float rank : ranks) {
    second = std::max(second, std::min(best, rank));
    best = std::max(best, rank);
  }
  return score == GroupScore::best ? best : best + second;
}

void rule_out_weak_groups(const Routing& routing, std::span<float> ranks,
                          std::span<float> group_ranks) {
  const size_t size = ranks.size() / routing.groups;
  const auto members = [&](int group) { return ranks.subspan(group * size, size); };
  for (int group = 0; group < routing.groups; ++group) {
    group_ranks[group] = rank_of_group(routing.group_score, members(group));
  }
  for (int i = 0; i < routing.chosen_groups; ++i) take_best(group_ranks);
  for (int group = 0; group < routing.groups; ++group) {
    const bool taken = group_ranks[group] == kRuledOut;
    if (!taken) std::ranges::fill(members(group), kRuledOut);
  }
}

}  // namespace

void choose_experts(const Routing& routing, std::span<float> logits, std::span<float> scratch,
                    std::span<ExpertChoice> choices) {
  const std::span<float> scores = logits.first(routing.experts);
  const std::span<float> ranks = scratch.first(routing.experts);
  to_scores(routing.scoring, scores);
  for (int i = 0; i < routing.experts; ++i) {
    const float rank = scores[i] + (routing.correction.empty() ? 0 : routing.correction[i]);
    ranks[i] = rank > kLowestRank ? rank : kLowestRank;  // NaN too.
  }
  if (routing.chosen_groups < routing.groups) {
    rule_out_weak_groups(routing, ranks, scratch.subspan(routing.experts, routing.groups));
  }

  const std::span<ExpertChoice> routed = choices.first(routing.chosen);
  float total = kLeastTotal;
  for (ExpertChoice& choice : routed) {
    choice.expert = take_best(ranks);
    choice.weight = scores[choice.expert];
    total += choice.weight;
  }
  const float factor = routing.renormalizes ? routing.scale / total : routing.scale;
  for (ExpertChoice& choice : routed) choice.weight *= factor;
  std::ranges::sort(routed, {}, &ExpertChoice::expert);

  if (routing.shared == SharedExpert::none) return;
  const bool gated = routing.shared == SharedExpert::gated;
  choices[routing.chosen] = {routing.experts, gated ? sigmoid(logits[routing.experts]) : 1};
}

}  // namespace tokenmill
