#include "backend/cpu/linear.h"

#include <algorithm>
#include <cstring>

#include "base/rounding.h"

namespace tokenmill::cpu {
namespace {

// A thread multiplies this much input by one panel after another, so it should fit the L2 cache.
constexpr size_t kInputBytesPerPass = 400 << 10;
// But each pass streams the weights again, which takes about this many rows of arithmetic to hide.
constexpr int kMinRowsPerPass = 48;

// Where there are rows enough, each thread gets passes of its own. Its rows then stay in its own
// cache from one operation to the next.
int count_passes(int rows, size_t row_bytes, int threads) {
  const int most = std::max(1, rows / kMinRowsPerPass);
  const int to_fit = static_cast<int>(divide_up(rows * row_bytes, kInputBytesPerPass));
  if (most < threads) return std::min(to_fit, most);
  return std::min(round_up(to_fit, threads), most / threads * threads);
}

}  // namespace

void Linear::reserve(int rows, int width) {
  const size_t padded = round_up(width, kBlockValues);
  const auto grow = [](MemoryRegion& region, size_t bytes) {
    if (region.size() < bytes) region = MemoryRegion(bytes);
  };
  grow(prepared_, rows * padded * sizeof(float));
  grow(unpacked_, pool_.size() * padded * 2 * kernels_.lanes);
}

void Linear::poison() {
  std::ranges::fill_n(prepared_.data(), prepared_.size(), std::byte{0xFF});
  std::ranges::fill_n(unpacked_.data(), unpacked_.size(), std::byte{0xFF});
}

void Linear::prepare(const LinearKernel& kernel, const HostActivations& in, const Norm& norm,
                     size_t row_bytes) {
  const float* gains = gains_of(norm, in.width());
  pool_.parallel_for(divide_up(in.rows(), kernel.tile_rows), [&](int tile, int) {
    const int first = tile * kernel.tile_rows;
    kernel.prepare({.values = in.row(first),
                    .width = in.width(),
                    .norm_gains = gains,
                    .norm_epsilon = norm.epsilon,
                    .rows = std::min(kernel.tile_rows, in.rows() - first),
                    .prepared = prepared_.data() + first * row_bytes});
  });
}

void Linear::run(const HostActivations& in, const Norm& norm, const PackedMatrix& matrix,
                 Write write, HostActivations& out) {
  const MatrixLayout& layout = matrix.layout();
  const int rows = in.rows();
  check(in.width() == layout.inputs, "inputs as wide as the matrix");
  check(write == Write::replace || (!layout.gated && out.rows() == rows), "rows to add to");
  out.set_shape(rows, layout.outputs);
  if (rows == 0) return;

  LinearKernel kernel = kernels_.linear(layout.format, allow_bf16_inputs_);
  const bool lone_tile = rows <= kernel.lone_tile_rows;
  if (lone_tile) kernel.tile_rows = rows;
  const size_t row_bytes = static_cast<size_t>(layout.blocks) * kernel.input_block_bytes;
  prepare(kernel, in, norm, row_bytes);

  const int passes = count_passes(rows, row_bytes, pool_.size());
  const int pass_rows = round_up(divide_up(rows, passes), kernel.tile_rows);
  const Epilogue ungated = write == Write::add ? Epilogue::add : Epilogue::replace;
  const size_t unpacked_share = unpacked_.size() / pool_.size();
  pool_.parallel_for(divide_up(rows, pass_rows) * layout.panels, [&](int task, int thread) {
    const int first_row = task / layout.panels * pass_rows;
    const int panel = task % layout.panels;
    const int first_output = panel * layout.outputs_per_panel();
    kernel.multiply({.panel = matrix.panel(panel),
                     .inputs = prepared_.data() + first_row * row_bytes,
                     .rows = std::min(pass_rows, rows - first_row),
                     .lone_tile = lone_tile,
                     .bias = matrix.panel_bias(panel),
                     .epilogue = layout.gated ? Epilogue::gate : ungated,
                     .out = out.row(first_row) + first_output,
                     .out_stride = static_cast<size_t>(layout.outputs),
                     .outputs = std::min(layout.outputs_per_panel(), layout.outputs - first_output),
                     .unpacked = unpacked_.data() + thread * unpacked_share});
  });
}

}  // namespace tokenmill::cpu
