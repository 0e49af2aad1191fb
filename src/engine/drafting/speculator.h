#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "engine/drafting/drafter.h"
#include "engine/drafting/length_policy.h"
#include "engine/engine_config.h"
#include "scheduler/scheduler.h"

namespace tokenmill {

// Adds drafts to a scheduled step: the drafter forecasts, the policy chooses lengths, the scheduler
// grants rows and pages, and the drafter writes.
class Speculator {
 public:
  // The choice that a sequence generates, or null if it takes no drafts.
  using ChoiceFinder = std::function<const Choice*(SequenceId)>;

  Speculator(const SpeculationConfig& config, std::unique_ptr<Drafter> drafter)
      : config_(config), drafter_(std::move(drafter)) {}

  Drafter& drafter() { return *drafter_; }

  // Set for a step that could have drafts: see Drafter::write.
  using PassTime = std::optional<Drafter::Duration>;

  // `schedule` is the scheduler's current one, which this changes.
  PassTime add_drafts(Scheduler& scheduler, const Schedule& schedule,
                      const ChoiceFinder& choice_of);
  // Takes the time in which the step then ran.
  void record(const Schedule& schedule, PassTime pass_time, Drafter::Duration time);

 private:
  bool may_draft(const Scheduler& scheduler, const Schedule& schedule) const;
  void forecast(Draft& draft);

  SpeculationConfig config_;
  std::unique_ptr<Drafter> drafter_;
  LengthPolicy policy_;
  std::vector<Draft> drafts_;
};

}  // namespace tokenmill
