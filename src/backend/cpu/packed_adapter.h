#pragma once

#include <array>
#include <span>
#include <unordered_map>
#include <vector>

#include "backend/cpu/packed_matrix.h"
#include "base/memory_region.h"

namespace tokenmill::cpu {

// All of an adapter's updates to one section of a matrix, as ThinProduct reads them. Their ranks
// are stacked.
struct PackedUpdate {
  // What one vector of the matrix's outputs takes from the ranks.
  struct Column {
    int first_rank;
    int pairs;

    bool operator==(const Column&) const = default;
  };
  using Columns = std::array<Column, 2>;

  // Neighbouring panels that take alike. A list of every panel would leave the cache between steps.
  struct Run {
    int first_panel;
    Columns columns;
    size_t offset;  // [panel][column][pair]
  };

  struct Place {
    Columns columns;
    std::array<size_t, 2> offsets;
  };

  Place place_of(int panel) const {
    const Run* run = &runs.back();
    while (run->first_panel > panel) --run;
    const size_t first_bytes = pair_bytes * run->columns[0].pairs;
    const size_t panel_bytes = first_bytes + pair_bytes * run->columns[1].pairs;
    const size_t offset = run->offset + panel_bytes * (panel - run->first_panel);
    return {run->columns, {offset, offset + first_bytes}};
  }

  WeightFormat format;
  size_t pair_bytes;
  int rank_vectors;
  int input_pairs;
  size_t down_offset;  // [rank vector][input pair]
  std::vector<Run> runs;
};

class PackedAdapter final : public Adapter {
 public:
  explicit PackedAdapter(std::span<const LowRankUpdate> updates);

  // Null if the adapter leaves the section alone.
  const PackedUpdate* find(const PackedSection& section) const {
    const auto found = by_section_.find(&section);
    return found == by_section_.end() ? nullptr : &found->second;
  }

  const std::byte* data() const { return memory_.data(); }
  int most_rank_vectors() const { return most_rank_vectors_; }

 private:
  std::unordered_map<const PackedSection*, PackedUpdate> by_section_;
  MemoryRegion memory_;
  int most_rank_vectors_ = 0;
};

}  // namespace tokenmill::cpu
