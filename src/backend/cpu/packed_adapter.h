#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "backend/cpu/packed_matrix.h"
#include "base/memory_region.h"

namespace tokenmill::cpu {

// All of an adapter's updates to one matrix, as ThinProduct reads them. Their ranks are stacked.
struct PackedUpdate {
  // What one vector of the matrix's outputs takes from the ranks.
  struct Column {
    size_t offset;
    int first_rank;
    int pairs;
  };

  WeightFormat format;
  size_t pair_bytes;
  int rank_vectors;
  int input_pairs;
  size_t down_offset;           // [rank vector][input pair]
  std::vector<Column> columns;  // Two for each panel.
};

class PackedAdapter final : public Adapter {
 public:
  explicit PackedAdapter(std::span<const LowRankUpdate> updates);

  // Null if the adapter leaves the matrix alone.
  const PackedUpdate* find(const Matrix& matrix) const {
    const auto found = by_matrix_.find(&matrix);
    return found == by_matrix_.end() ? nullptr : &found->second;
  }

  const std::byte* data() const { return memory_.data(); }
  int most_rank_vectors() const { return most_rank_vectors_; }

 private:
  std::unordered_map<const Matrix*, PackedUpdate> by_matrix_;
  MemoryRegion memory_;
  int most_rank_vectors_ = 0;
};

}  // namespace tokenmill::cpu
