#pragma once

#include <cstdint>
#include <vector>

#include "plan/ids.h"
#include "plan/image_input.h"

namespace tokenmill {

// The rows of one sequence in a step: consecutive tokens, at consecutive positions.
struct SequenceSpan {
  int32_t first_row = 0;
  int32_t row_count = 0;
  int32_t first_position = 0;
  // The sequence has a page table for each cache group, end to end in StepPlan::page_tables. Each
  // covers every position from 0 to the span's last. In a group with a window, a page that ends
  // before the window of the span's first row may be kNoPage.
  int32_t table_offset = 0;
  int32_t table_length = 0;
  AdapterId adapter = kNoAdapter;

  int32_t table_of(int group) const { return table_offset + group * table_length; }
};

struct PageCopy {
  PageId from = 0;
  PageId to = 0;
};

// Rows that hold `image->tokens` from `first_token` on. The rest of a cut image usually follows in
// the next step.
struct ImageSpan {
  int32_t first_row = 0;
  int32_t row_count = 0;
  int32_t first_token = 0;
  const ImageInput* image = nullptr;
};

// Everything that a model needs to run one step.
struct StepPlan {
  std::vector<TokenId> tokens;          // One per row.
  std::vector<SequenceSpan> sequences;  // In row order, covering every row.
  std::vector<PageId> page_tables;
  std::vector<int32_t> logit_rows;    // The rows whose logits or states will be read, ascending.
  std::vector<PageCopy> page_copies;  // Made in this order, before any row is cached.
  std::vector<ImageSpan> images;      // In row order.
  // One per row, or none if each row is rotated by its position in its sequence.
  std::vector<RotaryPosition> rotary_positions;
  std::vector<int32_t> token_types;  // One per row, or none if all are 0.
};

// The largest step that a model must be ready for.
struct StepLimits {
  int rows = 0;
  int positions = 0;  // Of one sequence.
};

}  // namespace tokenmill
