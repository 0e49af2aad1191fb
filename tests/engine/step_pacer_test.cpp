#include "engine/step_pacer.h"

#include <gtest/gtest.h>

namespace tokenmill {
namespace {

using Duration = StepPacer::Duration;

StepPlan chunk(int first_position, int rows) {
  return {.tokens = std::vector<TokenId>(rows), .sequences = {{0, rows, first_position}}};
}

int granted_rows(const StepPacer& pacer, int first_position) {
  StepBudget budget(512, pacer.limit());
  budget.take_generating_row(100);
  return budget.take_prompt_rows(first_position, 512);
}

// On a simulated machine, whose attention costs twice what the pacer assumes.
TEST(StepPacer, StepsStayNearTheTargetAsAttentionGrows) {
  StepPacer pacer(2000);
  for (int position = 0; position < 4000;) {
    const int rows = granted_rows(pacer, position);
    const Duration time(0.01 + 0.0004 * rows * (1 + (position + rows / 2.0) / 1000));
    EXPECT_LT(time / StepPacer::kTargetTime, 1.1) << position;
    EXPECT_GT(time / StepPacer::kTargetTime, position == 0 ? 0 : 0.7) << position;
    pacer.record(chunk(position, rows), time);
    position += rows;
  }
}

TEST(StepPacer, ASlowMachineStillGetsTheSmallestChunk) {
  StepPacer pacer(2000);
  pacer.record(chunk(0, 64), Duration(30));
  EXPECT_EQ(granted_rows(pacer, 64), StepPacer::kMinPromptRows);
}

TEST(StepPacer, StepsWithoutAChunkTeachNothing) {
  StepPacer pacer(2000);
  pacer.record(chunk(0, 512), Duration(0.05));
  pacer.record(chunk(512, 1), Duration(0.05));
  EXPECT_EQ(granted_rows(pacer, 0), 511);
}

}  // namespace
}  // namespace tokenmill
