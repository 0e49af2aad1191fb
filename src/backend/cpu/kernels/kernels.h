#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cpu/kernels/attention_kernels.h"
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

// Rows to convert to the form that a linear kernel multiplies: [tile][block][row of tile].
struct InputRows {
  const float* values;
  int width;
  const float* norm_gains;  // Or null.
  float norm_epsilon;
  int rows;  // At most one tile.
  std::byte* prepared;
};

enum class Epilogue { replace, add, gate };

struct PanelProduct {
  Panel panel;
  const std::byte* inputs;  // Prepared, from the start of a tile.
  int rows;
  bool lone_tile;     // The rows are the whole input, prepared as one tile.
  const float* bias;  // For the whole panel, or null.
  Epilogue epilogue;  // `gate` writes silu(first vector) * second vector.
  float* out;
  size_t out_stride;
  int outputs;          // How many of the panel's outputs exist.
  std::byte* unpacked;  // Room for the panel at one byte per weight.
};

struct LinearKernel {
  int tile_rows;
  int lone_tile_rows;  // Up to this many rows, one taller tile is faster than two.
  int input_block_bytes;
  void (*prepare)(const InputRows&);
  void (*multiply)(const PanelProduct&);
};

struct KernelSet {
  int lanes;        // Floats in a vector.
  int int8_offset;  // Added to int8 weights as they are packed.
  bool has_bf16_dot;
  LinearKernel (*linear)(WeightFormat format, bool allow_bf16_inputs);
  const AttentionKernels& attention;
};

}  // namespace tokenmill::cpu
