#pragma once

#include <cstdint>
#include <vector>

#include "backend/cpu/linear.h"
#include "backend/cpu/product_batch.h"
#include "backend/cpu/rank_exchange.h"
#include "backend/sources.h"

namespace tokenmill::cpu {

// Runs a mixture of experts. Rows are grouped by expert, so each chosen expert is read once and
// the others not at all. A row in one expert's group is a slot. All ranks of a stage route alike,
// and so have the same slots.
class ExpertMixer {
 public:
  ExpertMixer(Workspace& workspace, Linear& linear, ProductBatch& batch, RankExchange& exchange)
      : workspace_(workspace), linear_(linear), batch_(batch), exchange_(exchange) {}

  void reserve(const Mixture& mixture, int max_rows);
  size_t scratch_bytes() const;
  void poison() const;

  void run(const Mixture& mixture, const InputRows& in, const OutputRows& out);

 private:
  void route(const Mixture& mixture, const InputRows& in);
  void group_by_expert(int experts, int rows, int choices_per_row);
  void run_experts(const Mixture& mixture, const InputRows& in);
  void share_inner(const Mixture& mixture);
  void deal_results(const Mixture& mixture, int width);
  void sum(int rows, int choices_per_row, int width, Range columns, const OutputRows& out);

  Workspace& workspace_;
  Linear& linear_;
  ProductBatch& batch_;
  RankExchange& exchange_;

  MemoryRegion logits_;                // [row]: its logits, then scratch for choosing.
  MemoryRegion inner_;                 // [slot], each as wide as its expert.
  MemoryRegion results_;               // [slot]
  std::vector<ExpertChoice> choices_;  // [row][choice]
  std::vector<int32_t> slot_of_choice_;
  std::vector<int32_t> row_of_slot_;
  std::vector<int32_t> first_slots_;  // For each expert, and one past the last.
  std::vector<Range> slots_by_rank_;
};

}  // namespace tokenmill::cpu
