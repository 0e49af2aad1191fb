#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cpu/kernels/attention_kernels.h"
#include "backend/epilogue.h"
#include "quant/block_formats.h"
#include "quant/formats.h"

// The seam between the back end and the kernels, which are compiled once per instruction set.
// Kernels run on one thread and take plain data.
namespace tokenmill::cpu {

// A panel holds the weights of two vectors' worth of outputs: all its scales, then its codes.
// A step is the inputs that one lane takes in one instruction, and steps follow each other.
struct Panel {
  const std::byte* scales;  // [block][output]: float16 for int8, a float's exponent for mxfp6.
  const std::byte* codes;   // [step][output][inputs of the step]
  size_t bytes;             // The next panel starts this far after `scales`.
  int blocks;               // Of kBlockValues inputs.
};

// A packed mxfp6 code c stands for kFp6Low[c & 15] + kFp6High[c >> 2] eighths. That covers every
// E2M3 value, and decodes with two 16-entry lookups where there is no 64-entry one.
inline constexpr int8_t kFp6Low[16] = {0, 1, 2, 3, 0, 1, 2, 3, 0, 2, 4, 6, 0, 4, 8, 12};
inline constexpr int8_t kFp6High[16] = {-15, 0, -30, -60, -11, 4,  -22, -44,
                                        -7,  8, 16,  32,  -3,  12, 24,  48};

// The float exponents of mxfp6 scales and of input scales stay this close to zero, so that an
// integer addition multiplies the two.
inline constexpr int kMaxScaleExponent = 62;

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

// What adapters add to a panel's sums.
struct PanelUpdates {
  const float* values;     // [row][output]
  const uint8_t* has_row;  // Whether a row's values count. Null if none do.
};

struct PanelProduct {
  Panel panel;
  const std::byte* inputs;  // Prepared, from the start of a tile.
  int rows;
  bool lone_tile;     // The rows are the whole input, prepared as one tile.
  const float* bias;  // For the whole panel, or null.
  PanelUpdates updates;
  Activation activation;
  bool gated;  // Writes activation(first vector) * second vector.
  Write write;
  float* out;
  size_t out_stride;
  int outputs;          // How many of the panel's outputs exist.
  std::byte* unpacked;  // Room for the panel at one byte per weight.
};

struct LinearKernel {
  int tile_rows;
  int lone_tile_rows;  // Up to this many rows, one taller tile is faster than two.
  int input_block_bytes;
  // Converts at most one tile to the form that `multiply` reads: [block][row].
  void (*prepare)(const InputRows&, std::byte* prepared);
  void (*multiply)(const PanelProduct&);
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
  int int8_offset;  // Added to int8 weights as they are packed.
  bool has_bf16_dot;
  LinearKernel (*linear)(WeightFormat format, bool allow_bf16_inputs);
  void (*multiply_thin)(const ThinProduct&);
  // `out` may be `in`.
  void (*normalize)(const float* in, int width, const RowNorm&, Write, float* out);
  const AttentionKernels& attention;
};

}  // namespace tokenmill::cpu
