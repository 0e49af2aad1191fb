#include "backend/routing.h"

#include <gmock/gmock.h>

#include <set>

#include "backend/backend_rig.h"

namespace tokenmill {
namespace {

using testing::ElementsAre;

std::vector<ExpertChoice> choose(const Routing& routing, Values logits) {
  Values scratch(routing.scratch_count(), NAN);
  std::vector<ExpertChoice> choices(routing.choice_count());
  choose_experts(routing, logits, scratch, choices);
  return choices;
}

auto is(int expert, float weight) {
  return testing::FieldsAre(expert, testing::FloatNear(weight, 1e-6));
}

// The logits whose sigmoids these are.
Values logits_of(Values scores) {
  for (float& score : scores) score = std::log(score / (1 - score));
  return scores;
}

TEST(Routing, WeighsTheBestBySoftmaxInIndexOrder) {
  const Values logits = {std::log(3.0F), std::log(1.0F), std::log(2.0F), std::log(4.0F)};
  EXPECT_THAT(choose({.experts = 4, .chosen = 2}, logits), ElementsAre(is(0, 0.3), is(3, 0.4)));
  EXPECT_THAT(choose({.experts = 4, .chosen = 2, .renormalizes = true, .scale = 7}, logits),
              ElementsAre(is(0, 3), is(3, 4)));
}

TEST(Routing, GivesTiesToTheLowestIndex) {
  EXPECT_THAT(choose({.experts = 8, .chosen = 3, .groups = 4, .chosen_groups = 2}, Values(8, 5)),
              ElementsAre(is(0, 0.125), is(1, 0.125), is(2, 0.125)));
}

TEST(Routing, ChoosesByTheCorrectionButDoesNotWeighByIt) {
  EXPECT_THAT(
      choose({.experts = 3, .chosen = 1, .scoring = Scoring::sigmoid, .correction = {-2, -1, -2}},
             logits_of({0.9, 0.2, 0.5})),
      ElementsAre(is(1, 0.2)));
}

TEST(Routing, StaysWithinTheBestGroups) {
  const Values logits = logits_of({0.9, 0.1, 0.05, 0.6, 0.1, 0.7});
  Routing routing{.experts = 6, .chosen = 2, .scoring = Scoring::sigmoid, .groups = 2};
  EXPECT_THAT(choose(routing, logits), ElementsAre(is(0, 0.9), is(1, 0.1)));
  routing.group_score = GroupScore::sum_of_best_two;
  EXPECT_THAT(choose(routing, logits), ElementsAre(is(3, 0.6), is(5, 0.7)));
}

TEST(Routing, AddsTheSharedExpertUnscaled) {
  Routing routing{.experts = 2, .chosen = 1, .scale = 4, .shared = SharedExpert::whole};
  EXPECT_THAT(choose(routing, {0, 0}), ElementsAre(is(0, 2), is(2, 1)));
  routing.shared = SharedExpert::gated;
  EXPECT_THAT(choose(routing, logits_of({0.5, 0.5, 0.8})), ElementsAre(is(0, 2), is(2, 0.8)));
}

TEST(Routing, ChoosesDistinctExpertsWhateverTheLogits) {
  const Values odd = {NAN, INFINITY, -INFINITY, 0, 1e38, -1e38};
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    Routing routing{.experts = 12,
                    .scoring = static_cast<Scoring>(trial % 2),
                    .groups = std::array{1, 3, 12}[trial % 3],
                    .group_score = static_cast<GroupScore>(random() % 2)};
    routing.chosen_groups = 1 + random() % routing.groups;
    routing.chosen = 1 + random() % (12 / routing.groups * routing.chosen_groups);
    Values logits;
    for (int i = 0; i < routing.experts; ++i) {
      logits.push_back(odd[random() % odd.size()]);
      routing.correction.push_back(odd[random() % odd.size()]);
    }
    std::set<int> experts;
    for (const ExpertChoice& choice : choose(routing, logits)) experts.insert(choice.expert);
    ASSERT_EQ(std::ssize(experts), routing.chosen) << "trial " << trial;
    ASSERT_TRUE(*experts.begin() >= 0 && *experts.rbegin() < routing.experts);
  }
}

}  // namespace
}  // namespace tokenmill
