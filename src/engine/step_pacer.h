#pragma once

#include <chrono>

#include "plan/cache_shape.h"
#include "plan/step_plan.h"
#include "scheduler/step_budget.h"

namespace tokenmill {

// Keeps a long prompt from stalling the streams that are running: it learns from measured steps
// how much work fits in kTargetTime.
class StepPacer {
 public:
  using Duration = std::chrono::duration<double>;

  static constexpr Duration kTargetTime = std::chrono::milliseconds(200);
  // Smaller chunks would spend their time reading weights.
  static constexpr int kMinPromptRows = 64;

  // `row_work` is the position at which attention costs a row as much as everything else does.
  explicit StepPacer(int row_work) : limit_{0, row_work, kMinPromptRows} {}

  const WorkLimit& limit() const { return limit_; }
  void record(const StepPlan& plan, Duration time);

 private:
  WorkLimit limit_;
};

// A rough figure is enough, because the pacer corrects itself with every chunk.
int estimate_row_work(const CacheShape& shape);

}  // namespace tokenmill
