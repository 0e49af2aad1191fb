// Linear kernels on float inputs, and the choice among all kernels.

#include "backend/cpu/kernels/linear_tiles.h"

namespace tokenmill::cpu::TOKENMILL_ISA {
namespace {

template <class Block>
struct PlainInputs : Block {
  TOKENMILL_INLINE void set(const Floats (&block)[kBlockVectors], float /*least_scale*/,
                            PlainInputs& /*first_block*/) {
    Block::set(block);
  }
  TOKENMILL_INLINE static Floats start() { return Floats{}; }
};

constexpr int kFloatPieces = kStrands<16>;

// Adds some of a block's pieces.
template <class Weights, int Rows, class Codes>
TOKENMILL_INLINE void add_pieces(Tile<Rows>& totals, const Codes& codes, int first, int count,
                                 const typename Weights::Inputs::Value* inputs) {
  constexpr int kPieceInputs = kBlockValues / kFloatPieces;
  const std::byte* piece = codes.at(first * Codes::kPieceBytes);
  inputs += first * kPieceInputs;
#pragma GCC unroll 1
  for (int i = 0; i < count; ++i, piece += codes.strand_bytes, inputs += kPieceInputs) {
    codes.fetch_ahead(piece, Codes::kPieceBytes);
    add_floats<Weights, kPieceInputs, kPanelOutputs, kBlockValues>(
        totals, {piece, piece + kLanes * Weights::kLaneBytes}, inputs);
  }
}

template <class Type>
struct FloatFormat {
  using Inputs = PlainInputs<typename Type::Inputs>;
  using Weights = TileWeights;
  using First = FloatFormat;
  using Rest = FloatFormat;
  static constexpr int kTileRows = kRegisters == 32 ? 12 : 6;
  static constexpr int kLoneTileRows = kTileRows;
  static constexpr int kBits = 8 * Type::kLaneBytes / Type::kStepInputs;

  template <int Rows>
  TOKENMILL_INLINE static void add_block(Tile<Rows>& totals, const TileWeights& /*weights*/,
                                         const auto& codes, size_t /*block*/,
                                         const Inputs* inputs) {
    add_pieces<Type>(totals, codes, 0, kFloatPieces, inputs->values);
  }
};

struct E4m3Weights : F32Weights {
  static constexpr int kLaneBytes = 1;
  TOKENMILL_INLINE static Floats fetch(const std::byte* from, int /*part*/) {
    return load_e4m3_256ths(from);
  }
};

// No integer holds the range of FP8, so its inputs stay floats.
struct E4m3Format {
  using Inputs = PlainInputs<FloatInputs>;
  using Weights = TileWeights;
  using First = E4m3Format;
  using Rest = E4m3Format;
  static constexpr int kTileRows = 6;
  static constexpr int kLoneTileRows = kTileRows;
  static constexpr int kBits = 8;

  template <int Rows>
  TOKENMILL_INLINE static void add_block(Tile<Rows>& totals, const TileWeights& weights,
                                         const auto& codes, size_t block, const Inputs* inputs) {
    for (int half = 0; half < 2; ++half) {
      Tile<Rows> sums;
      for_each_in_tile<Rows>([&](int row, int column) { sums[row][column] = Floats{}; });
      add_pieces<E4m3Weights>(sums, codes, half * kFloatPieces / 2, kFloatPieces / 2,
                              inputs->values);
      const float* scales = weights.expanded_scales + (2 * block + half) * kPanelOutputs;
      for_each_in_tile<Rows>([&](int row, int column) {
        totals[row][column] =
            multiply_add(sums[row][column], load(scales + column * kLanes), totals[row][column]);
      });
    }
  }
};

}  // namespace

void read_by_rule(const NormalizedRow& row, const RowRule& rule, int first,
                  Floats (&block)[kBlockVectors]) {
  if (rule.columns != nullptr) {
    row.gather(rule.columns + first, block);
  } else {
    row.read(first, block);
  }
  for (int i = 0; i < kBlockVectors; ++i) {
    if (rule.multipliers != nullptr) block[i] *= load(rule.multipliers + first + i * kLanes);
    if (rule.static_scale == 0) continue;
    const Floats steps =
        min(splat(127.0F - rule.static_offset),
            max(splat(-128.0F - rule.static_offset), block[i] / rule.static_scale));
    // Adding this rounds to a whole number, and keeps a NaN.
    constexpr float kShift = 0x1.8p23F;
    block[i] = (steps + kShift - kShift) * rule.static_scale;
  }
}

LinearKernel linear_kernel(const PanelFormat& format, bool allow_bf16_inputs) {
  switch (format.codes) {
    case PanelCodes::f32:
      return kKernelFor<FloatFormat<F32Weights>>;
    case PanelCodes::f16:
      return kKernelFor<FloatFormat<F16Weights>>;
    case PanelCodes::bf16:
      if constexpr (kHasBf16Dot) {
        if (allow_bf16_inputs) return kKernelFor<FloatFormat<Bf16DotWeights>>;
      }
      return kKernelFor<FloatFormat<Bf16Weights>>;
    case PanelCodes::e4m3:
      return kKernelFor<E4m3Format>;
    default:
      return integer_kernel(format);
  }
}

}  // namespace tokenmill::cpu::TOKENMILL_ISA
