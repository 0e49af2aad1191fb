#pragma once

#include <cstdint>
#include <vector>

#include "plan/ids.h"

namespace tokenmill {

// The rows of one sequence in a step: consecutive tokens, at consecutive positions.
struct SequenceSpan {
  int32_t first_row = 0;
  int32_t row_count = 0;
  int32_t first_position = 0;
  // Where the sequence's page table starts in StepPlan::page_tables. The table covers every
  // position up to the span's last.
  int32_t table_offset = 0;
};

// Everything that a model needs to run one step.
struct StepPlan {
  std::vector<TokenId> tokens;          // One per row.
  std::vector<SequenceSpan> sequences;  // In row order, covering every row.
  std::vector<PageId> page_tables;
  std::vector<int32_t> logit_rows;  // The rows whose logits will be read, ascending.
};

// The largest step that a model must be ready for.
struct StepLimits {
  int rows = 0;
  int positions = 0;  // Of one sequence.
};

}  // namespace tokenmill
