#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "engine/drafting/cost_curve.h"
#include "engine/drafting/drafter.h"

namespace tokenmill {

// A step in which every sequence was generating.
struct StepCost {
  int sequences = 0;
  int rows = 0;
  Drafter::Duration time{};       // Of the target model and the sampler.
  Drafter::Duration pass_time{};  // See Drafter::write.
};

// Decides how long the drafts of a step are, for the most expected tokens per second.
class LengthPolicy {
 public:
  // Sets each draft's length from its chances. There is a draft for every sequence of the step.
  void choose(std::span<Draft> drafts);

  void record(const StepCost& step);
  // For any other step: the next one cannot be compared with the one before.
  void skip() { last_step_.reset(); }

 private:
  // What has been measured with about this many sequences.
  struct Load {
    CostCurve curve;
    double pass_cost = 0;  // As a share of a step without drafts.
  };

  struct Offer {
    double chance = 0;
    int depth = 0;  // From 1.
    Draft* draft = nullptr;
  };

  Load& load_of(size_t sequences);
  void list_offers(std::span<Draft> drafts);
  int count_worthwhile(int sequences);

  std::map<int, Load> loads_;
  std::optional<StepCost> last_step_;
  uint64_t drafting_streak_ = 0;
  std::vector<Offer> offers_;  // Likeliest first.
};

}  // namespace tokenmill
