#pragma once

#include <cstdint>
#include <limits>

namespace tokenmill {

// Bounds the work of a step in which some sequences are generating. A row's work is `row_work`
// plus its position, since attention grows with the position and nothing else does.
struct WorkLimit {
  int64_t total = std::numeric_limits<int64_t>::max();
  int64_t row_work = 0;
  int min_prompt_rows = 1;  // Granted whatever the total, so that prompts advance.

  int64_t work_at(int position) const { return row_work + position; }
};

// What is left of one step. Generating sequences take their rows first.
class StepBudget {
 public:
  StepBudget(int rows, const WorkLimit& limit) : limit_(limit), rows_left_(rows) {}

  int rows_left() const { return rows_left_; }

  void take_generating_row(int position) {
    has_generating_rows_ = true;
    take(position);
  }

  bool allows_prompt_row(int position) const {
    if (rows_left_ == 0) return false;
    return !has_generating_rows_ || prompt_rows_ < limit_.min_prompt_rows ||
           work_ + limit_.work_at(position) <= limit_.total;
  }

  // Returns how many of the `wanted` rows are granted.
  int take_prompt_rows(int first_position, int wanted) {
    int granted = 0;
    for (; granted < wanted && allows_prompt_row(first_position + granted); ++granted) {
      take(first_position + granted);
      ++prompt_rows_;
    }
    return granted;
  }

 private:
  void take(int position) {
    --rows_left_;
    work_ += limit_.work_at(position);
  }

  WorkLimit limit_;
  int rows_left_;
  int prompt_rows_ = 0;
  int64_t work_ = 0;
  bool has_generating_rows_ = false;
};

}  // namespace tokenmill
