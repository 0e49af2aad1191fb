#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "base/rounding.h"
#include "plan/cache_shape.h"

namespace tokenmill {

// Layers that share a page table. A page holds one group's layers, and pages have one size, so
// that all groups draw on one pool.
struct CacheGroup {
  int window = 0;  // As in CacheShape. Pages wholly before first_visible() are never read.
  std::vector<int> layers;
};

// Deals the layers into groups, in order of their windows, so that full attention comes first.
// A model whose layers all have one window has one group.
inline std::vector<CacheGroup> cache_groups(const CacheShape& shape) {
  std::map<int, std::vector<int>> by_window;
  for (int layer = 0; layer < shape.layers; ++layer) {
    by_window[shape.window(layer)].push_back(layer);
  }
  // A window's last group may leave part of its pages empty: at most an eighth of the whole.
  const auto wastes_little = [&](int size) {
    return std::ranges::all_of(by_window, [size](const auto& entry) {
      const int count = static_cast<int>(entry.second.size());
      return round_up(count, size) - count <= count / 8;
    });
  };
  int size = shape.layers;
  while (size > 1 && !wastes_little(size)) --size;

  std::vector<CacheGroup> groups;
  for (const auto& [window, layers] : by_window) {
    for (size_t i = 0; i < layers.size(); ++i) {
      if (i % size == 0) groups.push_back({.window = window});
      groups.back().layers.push_back(layers[i]);
    }
  }
  return groups;
}

}  // namespace tokenmill
