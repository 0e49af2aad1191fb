#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "plan/ids.h"

namespace tokenmill {

// An image, ready for a model's vision tower.
struct ImageInput {
  // SHA-256 of the size and pixels. Equal digests give equal features.
  std::array<uint8_t, 32> digest = {};
  // The tower sees each tile apart from the others.
  int tiles = 0;
  int tile_width = 0;
  int tile_height = 0;
  std::vector<uint8_t> pixels;  // [tile][y][x][3]

  // What stands for the image in a prompt. The nth `feature_token` takes the nth row of features in
  // place of its embedding; the others are ordinary tokens.
  std::vector<TokenId> tokens;
  TokenId feature_token = 0;
  // Set if the model's rotary has three axes. The tokens are then a grid of this many columns.
  int grid_columns = 0;
};

// An image whose tokens stand in a prompt from `first_position`.
struct PromptImage {
  std::shared_ptr<const ImageInput> input;
  int32_t first_position = 0;

  int32_t end_position() const {
    return first_position + static_cast<int32_t>(input->tokens.size());
  }
};

// A token's place in time, down and across.
using RotaryPosition = std::array<int32_t, 3>;

// Text moves along all three axes at once, and goes on after a grid from the end of its longer
// side. `images` are in prompt order.
inline RotaryPosition rotary_position(std::span<const PromptImage> images, int32_t position) {
  int32_t skipped = 0;
  for (const PromptImage& image : images) {
    const int32_t columns = image.input->grid_columns;
    const int32_t index = position - image.first_position;
    if (columns == 0 || index < 0) break;
    const int32_t start = image.first_position - skipped;
    const int32_t count = image.end_position() - image.first_position;
    if (index < count) return {start, start + index / columns, start + index % columns};
    skipped += count - std::max(columns, count / columns);
  }
  return {position - skipped, position - skipped, position - skipped};
}

}  // namespace tokenmill
