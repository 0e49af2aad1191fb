#include "engine/drafting/length_policy.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace tokenmill {
namespace {

// A smaller gain is lost in the noise of what a row costs.
constexpr double kLeastChance = 0.05;

// Steps of one size say nothing about others, so a long run of drafts is varied now and then.
int vary(int count, uint64_t streak) {
  constexpr uint64_t kInterval = 8;
  if (streak % kInterval != kInterval - 1) return count;
  return streak % (4 * kInterval) == kInterval - 1 ? count / 4 : count * 2 / 3;
}

}  // namespace

void LengthPolicy::choose(std::span<Draft> drafts) {
  for (Draft& draft : drafts) draft.length = 0;
  list_offers(drafts);
  const int count = count_worthwhile(static_cast<int>(drafts.size()));
  drafting_streak_ = count > 0 ? drafting_streak_ + 1 : 0;
  for (const Offer& offer : std::span(offers_).first(vary(count, drafting_streak_)))
    ++offer.draft->length;
}

void LengthPolicy::record(const StepCost& step) {
  if (step.time.count() <= 0) return skip();
  Load& load = load_of(step.sequences);
  load.curve.fade();
  if (last_step_ && last_step_->sequences == step.sequences) {
    load.curve.record(step.rows, last_step_->rows, step.time / last_step_->time);
  }
  last_step_ = step;

  if (step.pass_time.count() > 0) {
    const double measured =
        step.pass_time / step.time * load.curve.ratio(step.rows, step.sequences);
    if (load.pass_cost == 0) load.pass_cost = std::min(measured, 1.0);
    // One interrupted pass must not put an end to drafting.
    load.pass_cost += (std::min(measured, 2 * load.pass_cost) - load.pass_cost) / 4;
  } else {
    load.pass_cost *= 0.998;  // So that it is measured again some time.
  }
}

LengthPolicy::Load& LengthPolicy::load_of(size_t sequences) {
  return loads_[static_cast<int>(std::bit_width(sequences))];
}

void LengthPolicy::list_offers(std::span<Draft> drafts) {
  offers_.clear();
  for (Draft& draft : drafts) {
    int depth = 0;
    for (const double chance : draft.chances) {
      if (chance >= kLeastChance) offers_.push_back({chance, ++depth, &draft});
    }
  }
  std::ranges::sort(offers_, {},
                    [](const Offer& offer) { return std::pair(-offer.chance, offer.depth); });
}

int LengthPolicy::count_worthwhile(int sequences) {
  const Load& load = load_of(sequences);
  double tokens = sequences;
  double best_speed = tokens;
  int best_count = 0;
  int passes = 0;
  for (int count = 1; const Offer& offer : offers_) {
    tokens += offer.chance;
    passes = std::max(passes, offer.depth);
    const double time = load.curve.ratio(sequences + count, sequences) + passes * load.pass_cost;
    if (tokens / time > best_speed) {
      best_speed = tokens / time;
      best_count = count;
    }
    ++count;
  }
  return best_count;
}

}  // namespace tokenmill
