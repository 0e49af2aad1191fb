#include "backend/cpu/rank_exchange.h"

#include <algorithm>

#include "backend/cpu/host_handles.h"

namespace tokenmill::cpu {
namespace {

Block block_of(const Activations& handle) {
  const HostActivations& rows = host(handle);
  return {rows.row(0), rows.rows(), rows.width(), static_cast<size_t>(rows.width())};
}

}  // namespace

Collectives& RankExchange::collectives() const {
  check(collectives_ != nullptr, "a split model runs with its other ranks");
  return *collectives_;
}

void RankExchange::reserve(int rows, int width) {
  grow(looked_up_, sizeof(float) * rows * width);
  row_of_slot_.reserve(rows);
}

void RankExchange::look_up(const PackedMatrix& table, std::span<const int32_t> ids,
                           const OutputRows& out) {
  const Shares& shares = table.shares;
  const int width = table.inputs();
  check(sizeof(float) * ids.size() * width <= looked_up_.size(), "room for the rows looked up");
  const Block slots{floats_in(looked_up_), static_cast<int>(ids.size()), width,
                    static_cast<size_t>(width)};
  group_by_owner(shares, ids);

  const Range own = slots_by_rank_[shares.own_rank];
  workspace_.pool().parallel_for(own.count, [&](int index, int) {
    const int slot = own.first + index;
    table.read_row(ids[row_of_slot_[slot]] - shares.own().first,
                   slots.values + slot * slots.stride);
  });
  collectives().share_rows(slots, slots_by_rank_);
  workspace_.pool().parallel_for(slots.rows, [&](int slot, int) {
    workspace_.kernels().normalize(slots.values + slot * slots.stride, width, {}, out.write,
                                   out.values + row_of_slot_[slot] * out.stride);
  });
}

void RankExchange::group_by_owner(const Shares& shares, std::span<const int32_t> ids) {
  row_of_slot_.clear();
  slots_by_rank_.clear();
  for (const Range& held : shares.by_rank) {
    const int first = static_cast<int>(row_of_slot_.size());
    for (int row = 0; row < std::ssize(ids); ++row) {
      if (held.contains(ids[row])) row_of_slot_.push_back(row);
    }
    slots_by_rank_.push_back({first, static_cast<int>(row_of_slot_.size()) - first});
  }
}

void RankExchange::join(const Activations& own, const Shares& shares, Activations& whole) {
  const HostActivations& from = host(own);
  check(from.width() == shares.own().count, "as many columns as the share has");
  start_writing(whole).set_shape(from.rows(), shares.total());
  for (int row = 0; row < from.rows(); ++row) {
    std::copy_n(from.row(row), from.width(), host(whole).row(row) + shares.own().first);
  }
  collectives().share_columns(block_of(whole), shares.by_rank);
}

void RankExchange::copy_from_first(Activations& rows) {
  collectives().copy_from_first(block_of(rows));
}

// Stages are often on different hosts, so each value crosses once, and spreads within the stage.
void RankExchange::pass_on(const Activations& rows) {
  const Block all = block_of(rows);
  collectives().pass_on(all.columns(stage_columns(all.width)[collectives().shard().tensor_rank]));
}

void RankExchange::take_over(int count, Activations& rows) {
  start_writing(rows).set_shape(count, host(rows).width());
  const Block all = block_of(rows);
  const std::vector<Range>& columns = stage_columns(all.width);
  collectives().take_over(all.columns(columns[collectives().shard().tensor_rank]));
  collectives().share_columns(all, columns);
}

const std::vector<Range>& RankExchange::stage_columns(int width) {
  if (stage_columns_.empty() || stage_columns_.back().end() != width) {
    stage_columns_ = deal(width, collectives().shard().tensor_size);
  }
  return stage_columns_;
}

}  // namespace tokenmill::cpu
