#pragma once

#include <cstddef>
#include <cstdint>

#include "quant/block_formats.h"
#include "quant/formats.h"

// The attention kernels' side of the seam that kernels.h describes.
namespace tokenmill::cpu {

// The widest are DeepSeek's: a latent of 512 channels, which its keys follow with 64 more.
inline constexpr int kMaxValueWidth = 512;
inline constexpr int kMaxKeyWidth = 576;
// One head's keys and values are stored in blocks of this many positions.
inline constexpr int kBlockPositions = 16;
// Softmax restarts at each multiple of this, so that any split of the work gives the same bits.
inline constexpr int kSegmentPositions = 256;
inline constexpr int kSegmentBlocks = kSegmentPositions / kBlockPositions;
inline constexpr size_t kPreparedQueryBytes = kMaxKeyWidth * sizeof(float);

// A cache block, by byte offsets. Keys come first.
//   keys:   [step over channels][position][channels of the step]
//   values: [32 channels][step over positions][channel][positions of the step]
//   scales: [32 channels][position], for mxint8 only
// A latent block stores no values. They are the keys' first channels, with the same scales, and
// the keys' rotary part starts at the next multiple of 32.
struct BlockLayout {
  KvFormat key_format;
  KvFormat value_format;
  bool latent;
  int value_width;  // Also the width of a key, or of its latent part.
  int key_blocks;   // The widths, padded, in blocks of kBlockValues.
  int value_blocks;
  size_t values;
  size_t value_bytes;
  size_t key_scales;
  size_t value_scales;
  size_t bytes;
};

// A query or key as the projection left it.
struct RawHead {
  const float* values;
  const float* rotary_part;  // For a latent block only.
  const float* norm_gains;   // Or null.
  float norm_epsilon;
  const float* angles;  // Cosines, then sines.
  int rotated_pairs;
  bool pairs_neighbours;
};

// Attention over some positions, not yet normalized. Scores are in base 2.
struct alignas(64) SoftmaxState {
  float max_score;
  float weight_sum;
  alignas(64) float values[kMaxValueWidth];
};

// The positions of a segment that a query row sees: at least one.
struct RowReach {
  int first;
  int end;
  bool merge;  // Merge into the row's state, rather than replace it.
};

struct SegmentAttention {
  const BlockLayout* layout;
  // kSegmentBlocks entries. Those that no row sees repeat the nearest block that one does.
  const std::byte* const* blocks;
  const std::byte* const* next_blocks;  // To prefetch, in the same form.
  const std::byte* queries;             // kPreparedQueryBytes apart.
  const RowReach* reaches;
  int rows;
  float soft_cap;  // Or 0.
  SoftmaxState* states;
  std::byte* latent_values;  // For latent blocks: room for kSegmentBlocks times value_bytes.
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

// Lays out a latent block's first channels as values are.
void copy_latent_values(const BlockLayout& layout, const std::byte* block, std::byte* values);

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
