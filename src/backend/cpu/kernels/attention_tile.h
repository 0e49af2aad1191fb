#pragma once

#include <type_traits>

#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/kernels/tiles.h"

// A few query rows on their way over one segment: scores, softmax, weighted values.
namespace tokenmill::cpu::TOKENMILL_ISA {

inline constexpr int kTileRows = kIntegerTileRows;
// Positions whose 8-bit probabilities share a scale. All work covers whole groups.
inline constexpr int kGroupPositions = 64;
inline constexpr int kGroupVectors = kGroupPositions / kLanes;
inline constexpr int kGroupBlocks = kGroupPositions / kBlockPositions;
inline constexpr int kBlockCodes = kBlockValues * kBlockPositions;

using NativeBf16Weights = std::conditional_t<kHasBf16Dot, Bf16DotWeights, Bf16Weights>;
struct Mxint8Weights {};

// What a tile prefetches: values while it reads keys, and keys while it reads values.
struct Prefetches {
  const std::byte* const* values_of;
  const std::byte* const* keys_of;
  unsigned share;  // A bit for each block.

  TOKENMILL_INLINE bool include(int block) const { return (share >> block & 1) != 0; }
};

struct RowTile {
  const BlockLayout& layout;
  const std::byte* const* blocks;
  const std::byte* const* values;  // Each block's value codes.
  Prefetches prefetches;
  const std::byte* queries;
  const RowReach* reaches;
  float (*scores)[kSegmentPositions];
  // The groups that any row sees. In this form, the compiler knows that positions are not negative
  // and are aligned, which takes their divisions out of the loops.
  uint8_t first_group;
  uint8_t end_group;

  TOKENMILL_INLINE int first() const { return first_group * kGroupPositions; }
  TOKENMILL_INLINE int end() const { return end_group * kGroupPositions; }
};

// Calls body with a value of the format's weight type.
template <class Body>
TOKENMILL_INLINE void with_weights(KvFormat format, const Body& body) {
  switch (format) {
    case KvFormat::f32:
      return body(F32Weights{});
    case KvFormat::f16:
      return body(F16Weights{});
    case KvFormat::bf16:
      return body(NativeBf16Weights{});
    case KvFormat::mxint8:
      return body(Mxint8Weights{});
  }
}

// Where a position's lane lies in a part of its block that has `lane_bytes` for each position.
TOKENMILL_INLINE const std::byte* lane_of(const RowTile& tile, int position, size_t part,
                                          int lane_bytes) {
  const unsigned index = position;
  return tile.blocks[index / kBlockPositions] + part + index % kBlockPositions * lane_bytes;
}

// Leaves each position's weight in tile.scores, and their maximum and sum in `states`.
void weigh_positions(const RowTile& tile, int rows, float soft_cap, SoftmaxState* states);

// Adds up the values by those weights.
void weigh_values(const RowTile& tile, int rows, SoftmaxState* states);

}  // namespace tokenmill::cpu::TOKENMILL_ISA
