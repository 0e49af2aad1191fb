#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/collectives.h"
#include "backend/cpu/product.h"
#include "backend/cpu/workspace.h"
#include "backend/rank_ops.h"

namespace tokenmill::cpu {

// The columns of `all` that a matrix with these shares computes.
inline OutputRows own_columns(OutputRows all, const Shares& shares) {
  if (shares) all.values += shares.own().first;
  return all;
}

inline Block block_of(const OutputRows& rows, int count, int width) {
  return {rows.values, count, width, rows.stride};
}

// The back end's side of the collectives.
class RankExchange final : public RankOps {
 public:
  // Without collectives, a split model can be loaded but not run.
  RankExchange(Workspace& workspace, Collectives* collectives)
      : workspace_(workspace), collectives_(collectives) {}

  Collectives& collectives() const;

  // Makes room to look up `rows` rows of a table that is dealt among the ranks.
  void reserve(int rows, int width);
  size_t scratch_bytes() const { return looked_up_.size(); }
  void look_up(const PackedMatrix& table, std::span<const int32_t> ids, const OutputRows& out);

  void join(const Activations& own, const Shares& shares, Activations& whole) override;
  void copy_from_first(Activations& rows) override;
  void pass_on(const Activations& rows) override;
  void take_over(int count, Activations& rows) override;

 private:
  void group_by_owner(const Shares& shares, std::span<const int32_t> ids);
  const std::vector<Range>& stage_columns(int width);

  Workspace& workspace_;
  Collectives* collectives_;
  MemoryRegion looked_up_;  // [slot]: the rows of one rank lie together.
  std::vector<int32_t> row_of_slot_;
  std::vector<Range> slots_by_rank_;
  std::vector<Range> stage_columns_;
};

}  // namespace tokenmill::cpu
