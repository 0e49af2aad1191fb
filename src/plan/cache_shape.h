#pragma once

#include <optional>
#include <vector>

#include "plan/range.h"

namespace tokenmill {

// A page holds a multiple of this many positions.
inline constexpr int kPageTokenMultiple = 16;

// The earliest position that a row at `position` attends to. A window of 0 has no limit.
constexpr int first_visible(int position, int window) {
  return window > 0 && position >= window ? position - window + 1 : 0;
}

// What a model keeps per position.
struct CacheShape {
  int layers = 0;
  int query_heads = 0;
  int kv_heads = 0;
  int head_width = 0;
  // Layers whose keys have a few huge channels, which would drown the others in a coarse format.
  std::vector<int> layers_with_key_outliers;
  // How many positions a row sees in each layer, its own included; 0 for all. May be left empty.
  std::vector<int> windows;
  // Set for latent attention, which has one key head and stores no values: a key's first
  // `latent_width` channels are its value too.
  int latent_width = 0;
  // Set for a pipeline stage. All layers decide the groups, but pages have room for only these.
  std::optional<Range> held_layers;

  bool holds(int layer) const { return !held_layers || held_layers->contains(layer); }
  int window(int layer) const { return windows.empty() ? 0 : windows[layer]; }
  int value_width() const { return latent_width > 0 ? latent_width : head_width; }
};

}  // namespace tokenmill
