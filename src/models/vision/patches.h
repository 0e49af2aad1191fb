#pragma once

#include <array>
#include <optional>
#include <vector>

#include "plan/image_input.h"

namespace tokenmill {

// Each channel's byte stands for byte * gain + offset.
struct PixelScale {
  std::array<float, 3> gains = {};
  std::array<float, 3> offsets = {};
};

// Far beyond any real model. They keep the products of a PatchShape's sizes within an int.
inline constexpr int kLargestPatchPixels = 256;
inline constexpr int kMostCellPatches = 64;
inline constexpr int kMostFrames = 64;

// How a tile is cut up. A square of patches makes a cell, and a square of cells a window.
struct PatchShape {
  int patch_pixels = 0;  // These three count along one side.
  int cell_patches = 0;
  int window_cells = 0;       // 0 if attention always covers the whole tile.
  std::optional<int> frames;  // A tower that also takes video sees a still image this many times.
  PixelScale scale;

  int cell_pixels() const { return patch_pixels * cell_patches; }
  int patches_per_cell() const { return cell_patches * cell_patches; }
  int patch_values() const { return 3 * frames.value_or(1) * patch_pixels * patch_pixels; }
};

// The order in which a tower takes a tile's patches. Each cell's are together, and so are each
// window's cells.
struct PatchOrder {
  PatchOrder(const PatchShape& shape, const ImageInput& image);

  std::vector<RotaryPosition> places;  // Of each patch, counted in patches.
  std::vector<int> cells;              // Each cell's index in reading order.
  std::vector<int> window_sizes;       // In patches.
};

// [patch][channel][frame][y][x], as a convolution's kernel is saved.
std::vector<float> cut_patches(const PatchShape& shape, const ImageInput& image, int tile,
                               const PatchOrder& order);

}  // namespace tokenmill
