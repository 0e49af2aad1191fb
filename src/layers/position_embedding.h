#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "layers/weight_loader.h"

namespace tokenmill {

// Learned positions: a table with a row for each.
class PositionEmbedding {
 public:
  // Position 0 has the table's row `first_row`, which is 2 for RoBERTa.
  PositionEmbedding(WeightLoader& loader, const std::string& name, int table_rows, int width,
                    int max_rows, int first_row = 0)
      : backend_(loader.backend()),
        table_(loader.load_table(name, table_rows, width)),
        first_row_(first_row) {
    ids_.reserve(max_rows);
  }

  void add_to(const StepPlan& plan, Activations& hidden) {
    ids_.clear();
    for (const SequenceSpan& span : plan.sequences) {
      for (int i = 0; i < span.row_count; ++i) ids_.push_back(first_row_ + span.first_position + i);
    }
    backend_.look_up(*table_, ids_, Write::add, hidden);
  }

 private:
  Backend& backend_;
  std::unique_ptr<Matrix> table_;
  int first_row_;
  std::vector<int32_t> ids_;
};

}  // namespace tokenmill
