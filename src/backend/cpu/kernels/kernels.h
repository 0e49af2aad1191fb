#pragma once

#include <cstddef>
#include <cstdint>

#include "quant/block_formats.h"
#include "quant/formats.h"

// The seam between the back end and the kernels, which are compiled once per instruction set.
// Kernels run on one thread and take plain data.
namespace tokenmill::cpu {

// ---- Linear ----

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

// ---- Attention ----

inline constexpr int kMaxHeadWidth = 256;
// One head's keys and values are stored in blocks of this many positions.
inline constexpr int kBlockPositions = 16;
// Softmax restarts at each multiple of this, so that any split of the work gives the same bits.
inline constexpr int kSegmentPositions = 256;
inline constexpr int kSegmentBlocks = kSegmentPositions / kBlockPositions;
inline constexpr size_t kPreparedQueryBytes = kMaxHeadWidth * sizeof(float);

// A cache block, by byte offsets. Keys come first.
//   keys:   [step over channels][position][channels of the step]
//   values: [32 channels][step over positions][channel][positions of the step]
//   scales: [32 channels][position], for mxint8 only
struct BlockLayout {
  KvFormat key_format;
  KvFormat value_format;
  int head_width;
  int channel_blocks;  // The width, padded, in blocks of kBlockValues.
  size_t values;
  size_t key_scales;
  size_t value_scales;
  size_t bytes;
};

// A query or key as the projection left it.
struct RawHead {
  const float* values;
  const float* angles;      // Cosines, then sines.
  const float* norm_gains;  // Or null.
  float norm_epsilon;
};

// Attention over some positions, not yet normalized. Scores are in base 2.
struct alignas(64) SoftmaxState {
  float max_score;
  float weight_sum;
  alignas(64) float values[kMaxHeadWidth];
};

struct SegmentAttention {
  const BlockLayout* layout;
  // kSegmentBlocks entries; those past the last row's position repeat the last valid block.
  const std::byte* const* blocks;
  const std::byte* const* next_blocks;  // To prefetch, in the same form.
  const std::byte* queries;             // kPreparedQueryBytes apart.
  const int* lengths;                   // How many of the segment's positions each row sees.
  int rows;
  bool merge;  // Merge into `states`, rather than replace them.
  SoftmaxState* states;
};

struct AttentionKernels {
  void (*store)(const BlockLayout&, const RawHead& key, const float* value, int slot,
                std::byte* block);
  void (*prepare_query)(const BlockLayout&, const RawHead& query, float scale, std::byte* prepared);
  void (*attend)(const SegmentAttention&);
  void (*merge)(const BlockLayout&, const SoftmaxState& later, SoftmaxState& state);
  void (*finish)(const BlockLayout&, const SoftmaxState& state, float* out);
};

struct KernelSet {
  int lanes;        // Floats in a vector.
  int int8_offset;  // Added to int8 weights as they are packed.
  bool has_bf16_dot;
  LinearKernel (*linear)(WeightFormat format, bool allow_bf16_inputs);
  AttentionKernels attention;
};

}  // namespace tokenmill::cpu
