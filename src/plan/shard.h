#pragma once

#include <cstdint>
#include <vector>

#include "plan/range.h"

namespace tokenmill {

// The part of a model that one rank holds. Ranks count through a stage, and then through the next.
struct Shard {
  int tensor_rank = 0;
  int tensor_size = 1;
  int stage = 0;
  int stages = 1;
  bool whole_experts = false;

  int rank() const { return stage * tensor_size + tensor_rank; }
  bool is_whole() const { return tensor_size == 1 && stages == 1; }
  bool is_last_stage() const { return stage == stages - 1; }
};

// How the columns of some rows, or a list of experts, are dealt among the ranks of a stage.
struct Shares {
  std::vector<Range> by_rank;  // In order and without gaps. Empty if they are not dealt.
  int own_rank = 0;

  explicit operator bool() const { return !by_rank.empty(); }
  const Range& own() const { return by_rank[own_rank]; }
  int total() const { return by_rank.back().end(); }
};

// Nearly equal ranges that start at multiples of `unit`. The last ones are the longer.
inline std::vector<Range> deal(int total, int parts, int unit = 1) {
  std::vector<Range> ranges;
  const int64_t units = total / unit;
  for (int part = 1, first = 0; part <= parts; ++part) {
    const int end = part == parts ? total : static_cast<int>(units * part / parts) * unit;
    ranges.push_back({first, end - first});
    first = end;
  }
  return ranges;
}

}  // namespace tokenmill
