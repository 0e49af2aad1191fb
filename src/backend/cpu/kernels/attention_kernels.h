#pragma once

#include <cstddef>
#include <cstdint>

#include "quant/block_formats.h"
#include "quant/formats.h"

// The attention kernels' side of the seam that kernels.h describes.
namespace tokenmill::cpu {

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

}  // namespace tokenmill::cpu

#ifdef TOKENMILL_ISA
namespace tokenmill::cpu::TOKENMILL_ISA {

void store_key_value(const BlockLayout& layout, const RawHead& key, const float* value, int slot,
                     std::byte* block);
void prepare_query(const BlockLayout& layout, const RawHead& query, float scale,
                   std::byte* prepared);

void attend_segment(const SegmentAttention& segment);
void merge_states(const BlockLayout& layout, const SoftmaxState& later, SoftmaxState& state);
void finish_state(const BlockLayout& layout, const SoftmaxState& state, float* out);

inline constexpr AttentionKernels kAttentionKernels = {.store = store_key_value,
                                                       .prepare_query = prepare_query,
                                                       .attend = attend_segment,
                                                       .merge = merge_states,
                                                       .finish = finish_state};

}  // namespace tokenmill::cpu::TOKENMILL_ISA
#endif
