#pragma once

#include <vector>

namespace tokenmill {

// A page holds a multiple of this many positions.
inline constexpr int kPageTokenMultiple = 16;

// What a model keeps per position, for a group of layers that share one page table.
struct CacheShape {
  int layers = 0;
  int query_heads = 0;
  int kv_heads = 0;
  int head_width = 0;
  // Layers whose keys have a few huge channels, which would drown the others in a coarse format.
  std::vector<int> layers_with_key_outliers;
};

}  // namespace tokenmill
