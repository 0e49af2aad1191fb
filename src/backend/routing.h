#pragma once

#include <span>
#include <vector>

namespace tokenmill {

enum class Scoring { softmax, sigmoid };

// What a group of experts is ranked by.
enum class GroupScore { best, sum_of_best_two };

// A shared expert takes every row: whole, or times the sigmoid of one more router logit.
enum class SharedExpert { none, whole, gated };

// How a row's router logits become experts and weights. Ties go to the lowest index.
struct Routing {
  int experts = 0;  // Not counting the shared one, whose index this is.
  int chosen = 0;
  Scoring scoring = Scoring::softmax;
  bool renormalizes = false;  // The chosen scores are made to sum to one.
  float scale = 1;            // Multiplies the chosen experts' weights last.
  // Experts lie in equal, consecutive groups, and only those of the best groups can be chosen.
  int groups = 1;
  int chosen_groups = 1;
  GroupScore group_score = GroupScore::best;
  SharedExpert shared = SharedExpert::none;
  std::vector<float> correction;  // Added to the scores to choose by, but not to weigh. Or none.

  int logit_count() const { return experts + (shared == SharedExpert::gated ? 1 : 0); }
  int choice_count() const { return chosen + (shared == SharedExpert::none ? 0 : 1); }
  int scratch_count() const { return experts + groups; }
};

struct ExpertChoice {
  int expert = 0;
  float weight = 0;
};

// Fills `choices` in ascending order of experts, and overwrites `logits` and `scratch`. The experts
// are distinct and exist, even for logits that are NaN.
void choose_experts(const Routing& routing, std::span<float> logits, std::span<float> scratch,
                    std::span<ExpertChoice> choices);

}  // namespace tokenmill
