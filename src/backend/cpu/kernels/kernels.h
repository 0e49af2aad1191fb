#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cpu/kernels/attention_kernels.h"
#include "backend/cpu/kernels/panel_format.h"
#include "backend/epilogue.h"
#include "quant/block_formats.h"
#include "quant/formats.h"

// The seam between the back end and the kernels, which are compiled once per instruction set.
// Kernels run on one thread and take plain data.
namespace tokenmill::cpu {

struct RowNorm {
  const float* gains;  // Null for no norm.
  const float* bias;   // Or null.
  float epsilon;
  bool centered;
};

struct InputRows {
  const float* values;
  size_t stride;
  int width;
  int count;
  RowNorm norm;
  const int32_t* indices;  // Which rows of `values` these are, or null for the first ones.
};

// What a matrix does to its inputs after their norm. Both lists are padded to whole blocks.
struct RowRule {
  const int32_t* columns;    // The input for each place, -1 for none. Null for the plain order.
  const float* multipliers;  // For each place, or null.
  float static_scale;        // As in StaticRounding, or 0 for none.
  int static_offset;
};

// What adapters add to a panel's sums.
struct PanelUpdates {
  const float* values;     // [row][output]
  const uint8_t* has_row;  // Whether a row's values count. Null if none do.
};

// For each output: a byte for each weight, and a float scale and offset for each half.
inline constexpr size_t kUnpackedBlockBytes = kBlockValues + 4 * sizeof(float);

struct PanelProduct {
  Panel panel;
  const std::byte* inputs;  // Prepared, from the start of a tile.
  int rows;
  bool lone_tile;  // The rows are the whole input, prepared as one tile.
  size_t strand_lead;
  const float* bias;  // For the whole panel, or null.
  PanelUpdates updates;
  Activation activation;
  bool gated;        // Writes activation(first vector) * second vector.
  bool meets_gates;  // The results multiply what is in `out`.
  Write write;
  float* out;
  size_t out_stride;
  int outputs;          // How many of the panel's outputs exist.
  std::byte* unpacked;  // Room for the panel at kUnpackedBlockBytes.
};

struct LinearKernel {
  int tile_rows;
  int lone_tile_rows;  // Up to this many rows, one taller tile is faster than two.
  int input_block_bytes;
  // Converts at most one tile to the form that `multiply` reads: [block][row].
  void (*prepare)(const InputRows&, const RowRule* or_none, std::byte* prepared);
  void (*multiply)(const PanelProduct&);
  size_t strand_lead;  // How far a lone tile prefetches ahead. The caller sets it, for its CPU.
};

// Rows times one vector's worth of outputs.
struct ThinProduct {
  // For each pair of inputs: [output][input] in bfloat16, or [input][output] in float32.
  const std::byte* weights;
  WeightFormat format;
  int pairs;
  const float* inputs;
  size_t in_stride;
  int rows;
  float* out;
  size_t out_stride;
  const int32_t* out_rows;  // Where in `out` each row goes, or null for the first rows.
};

struct KernelSet {
  int lanes;        // Floats in a vector.
  int byte_center;  // The packed 8-bit code that stands for zero: 128, or 0 for signed ones.
  bool has_bf16_dot;
  LinearKernel (*linear)(const PanelFormat&, bool allow_bf16_inputs);
  void (*multiply_thin)(const ThinProduct&);
  // `out` may be `in`.
  void (*normalize)(const float* in, int width, const RowNorm&, Write, float* out);
  const AttentionKernels& attention;
};

}  // namespace tokenmill::cpu
