#include "models/vision/patches.h"

#include <algorithm>

#include "base/error.h"

namespace tokenmill {
namespace {

// Calls visit(y, x) in reading order.
template <class Visit>
void for_each_in_grid(int rows, int columns, int step, const Visit& visit) {
  for (int y = 0; y < rows; y += step) {
    for (int x = 0; x < columns; x += step) visit(y, x);
  }
}

}  // namespace

PatchOrder::PatchOrder(const PatchShape& shape, const ImageInput& image) {
  const int rows = image.tile_height / shape.cell_pixels();
  const int columns = image.tile_width / shape.cell_pixels();
  const int side = shape.cell_patches;
  const auto add_cell = [&](int row, int column) {
    cells.push_back(row * columns + column);
    for_each_in_grid(side, side, 1, [&](int y, int x) {
      places.push_back({0, row * side + y, column * side + x});
    });
  };
  const int window = shape.window_cells > 0 ? shape.window_cells : std::max(rows, columns);
  for_each_in_grid(rows, columns, window, [&](int top, int left) {
    const int height = std::min(window, rows - top);
    const int width = std::min(window, columns - left);
    for_each_in_grid(height, width, 1, [&](int y, int x) { add_cell(top + y, left + x); });
    window_sizes.push_back(height * width * shape.patches_per_cell());
  });
}

std::vector<float> cut_patches(const PatchShape& shape, const ImageInput& image, int tile,
                               const PatchOrder& order) {
  const size_t line_bytes = size_t{3} * image.tile_width;
  check((tile + 1) * line_bytes * image.tile_height <= image.pixels.size(), "a tile that exists");
  const int side = shape.patch_pixels;
  const int frames = shape.frames.value_or(1);
  std::vector<float> values;
  values.reserve(order.places.size() * shape.patch_values());
  for (const RotaryPosition& place : order.places) {
    const size_t corner =
        (tile * image.tile_height + place[1] * side) * line_bytes + place[2] * side * 3;
    for (int plane = 0; plane < 3 * frames; ++plane) {
      const int channel = plane / frames;
      for_each_in_grid(side, side, 1, [&](int y, int x) {
        const float byte = image.pixels[corner + y * line_bytes + x * 3 + channel];
        values.push_back(byte * shape.scale.gains[channel] + shape.scale.offsets[channel]);
      });
    }
  }
  return values;
}

}  // namespace tokenmill
