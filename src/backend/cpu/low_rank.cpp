#include "backend/cpu/low_rank.h"

#include <algorithm>
#include <functional>

#include "backend/cpu/host_handles.h"
#include "base/error.h"
#include "base/rounding.h"

namespace tokenmill::cpu {
namespace {

// As floats, these fit a thread's inputs, which have room for kMinRowsPerPass rows of bytes.
constexpr int kTileRows = 8;
static_assert(kTileRows * sizeof(float) <= kMinRowsPerPass);
// This much of the weights is fetched while their inputs are normalized.
constexpr size_t kWeightLead = 4096;

void prefetch(const void* from, size_t bytes) {
  for (size_t i = 0; i < bytes; i += 64) __builtin_prefetch(static_cast<const char*>(from) + i);
}

}  // namespace

void LowRank::reserve(int rows, int rank_vectors) {
  rows = std::max(max_rows_, rows);
  rank_vectors = std::max(rank_vectors_, rank_vectors);
  if (rank_vectors > 0) {
    order_.reserve(rows);
    groups_.reserve(rows);
    tiles_.reserve(rows);
    has_update_.resize(rows);
    const size_t vector_for_each_row = sizeof(float) * workspace_.kernels().lanes * rows;
    grow(shrunk_, vector_for_each_row * rank_vectors);
    grow(expanded_, vector_for_each_row * 2 * workspace_.pool().size());
  }
  // Last, so that the loaded adapters still work if there was no memory for this one.
  max_rows_ = rows;
  rank_vectors_ = rank_vectors;
}

void LowRank::poison() const {
  fill_with_nan(shrunk_);
  fill_with_nan(expanded_);
}

void LowRank::use(std::span<const Adapter* const> by_row) {
  rows_ = static_cast<int>(by_row.size());
  check(rows_ <= max_rows_, "no more adapters than rows");
  order_.clear();
  for (int row = 0; row < rows_; ++row) {
    if (by_row[row] != nullptr) order_.push_back(row);
  }
  std::ranges::sort(order_, [&](int32_t a, int32_t b) {
    return by_row[a] == by_row[b] ? a < b : std::less()(by_row[a], by_row[b]);
  });
  groups_.clear();
  for (int place = 0; place < std::ssize(order_); ++place) {
    const auto* adapter = static_cast<const PackedAdapter*>(by_row[order_[place]]);
    if (groups_.empty() || groups_.back().adapter != adapter) {
      groups_.push_back({adapter, place, 0});
    }
    ++groups_.back().count;
  }
}

bool LowRank::shrink(const PackedSection& section, const InputRows& in) {
  int vectors = 0;
  for (Group& group : groups_) {
    group.update = group.adapter->find(section);
    if (group.update != nullptr) vectors = std::max(vectors, group.update->rank_vectors);
  }
  if (vectors == 0) return false;
  check(in.count == rows_, "an adapter, or none, for each row");
  list_tiles();

  const int tiles = static_cast<int>(tiles_.size());
  const uint64_t first_key = workspace_.new_keys(tiles);
  workspace_.pool().parallel_for(tiles * vectors, [&](int task, int thread) {
    const Group& tile = tiles_[task / vectors];
    if (task % vectors >= tile.update->rank_vectors) return;
    ThreadScratch& own = workspace_.threads()[thread];
    const ThinProduct product = shrinking(tile, task % vectors, floats_in(own.inputs));
    if (own.needs_inputs(first_key + task / vectors)) {
      prefetch(product.weights, kWeightLead);
      normalize_rows(tile, in, floats_in(own.inputs), product.in_stride);
    }
    workspace_.kernels().multiply_thin(product);
  });
  return true;
}

void LowRank::list_tiles() {
  tiles_.clear();
  std::fill_n(has_update_.begin(), rows_, 0);
  for (const Group& group : groups_) {
    if (group.update == nullptr) continue;
    for (int i = 0; i < group.count; ++i) has_update_[order_[group.first + i]] = 1;
    for (int done = 0; done < group.count; done += kTileRows) {
      tiles_.push_back({group.adapter, group.first + done, std::min(kTileRows, group.count - done),
                        group.update});
    }
  }
}

void LowRank::normalize_rows(const Group& tile, const InputRows& in, float* to,
                             size_t stride) const {
  for (int i = 0; i < tile.count; ++i, to += stride) {
    const float* row = in.values + order_[tile.first + i] * in.stride;
    prefetch(row, sizeof(float) * in.width);  // Other cores wrote much of it.
    to[(in.width - 1) | 1] = 0;               // An odd width leaves half a pair.
    workspace_.kernels().normalize(row, in.width, in.norm, Write::replace, to);
  }
}

ThinProduct LowRank::shrinking(const Group& tile, int rank_vector, const float* inputs) const {
  const PackedUpdate& update = *tile.update;
  const size_t lanes = workspace_.kernels().lanes;
  const size_t ranks = rank_vectors_ * lanes;
  return {.weights = tile.adapter->data() + update.down_offset +
                     update.pair_bytes * rank_vector * update.input_pairs,
          .format = update.format,
          .pairs = update.input_pairs,
          .inputs = inputs,
          // An odd number of cache lines, or the rows of a tile would crowd into one set.
          .in_stride = round_up<size_t>(2 * update.input_pairs, kBlockValues) + kBlockValues / 2,
          .rows = tile.count,
          .out = floats_in(shrunk_) + tile.first * ranks + rank_vector * lanes,
          .out_stride = ranks};
}

PanelUpdates LowRank::expand(int panel, int first_row, int rows, int thread) const {
  const size_t lanes = workspace_.kernels().lanes;
  const size_t ranks = rank_vectors_ * lanes;
  float* const expanded = floats_in(expanded_) + 2 * lanes * thread * max_rows_;
  for (const Group& group : groups_) {
    if (group.update == nullptr) continue;
    const int32_t* const members = &order_[group.first];
    const int32_t* const first = std::lower_bound(members, members + group.count, first_row);
    const int32_t* const end = std::lower_bound(first, members + group.count, first_row + rows);
    const PackedUpdate::Place place = group.update->place_of(panel);
    for (int half = 0; half < 2; ++half) {
      const PackedUpdate::Column& column = place.columns[half];
      workspace_.kernels().multiply_thin(
          {.weights = group.adapter->data() + place.offsets[half],
           .format = group.update->format,
           .pairs = column.pairs,
           .inputs = floats_in(shrunk_) + (first - order_.data()) * ranks + column.first_rank,
           .in_stride = ranks,
           .rows = static_cast<int>(end - first),
           .out = expanded + half * lanes,
           .out_stride = 2 * lanes,
           .out_rows = first});
    }
  }
  return {expanded + 2 * lanes * first_row, &has_update_[first_row]};
}

}  // namespace tokenmill::cpu
