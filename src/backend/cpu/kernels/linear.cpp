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

template <class Weights>
struct FloatFormat {
  using Inputs = PlainInputs<typename Weights::Inputs>;
  using First = FloatFormat;
  using Rest = FloatFormat;
  static constexpr int kTileRows = kRegisters == 32 ? 12 : Weights::kStepInputs == 2 ? 5 : 6;
  static constexpr int kLoneTileRows = kTileRows;
  static constexpr int kBlockBytes =
      kBlockValues / Weights::kStepInputs * kPanelOutputs * Weights::kLaneBytes;

  template <int Rows>
  TOKENMILL_INLINE static void add_block(Tile<Rows>& totals, const TileWeights& weights,
                                         size_t block, const Inputs* inputs) {
    const std::byte* codes = weights.codes + block * kBlockBytes;
    add_floats<Weights, kBlockValues, kPanelOutputs, kBlockValues>(
        totals, {codes, codes + kLanes * Weights::kLaneBytes}, inputs->values);
  }
};

struct E4m3Weights : F32Weights {
  static constexpr int kLaneBytes = 1;
  TOKENMILL_INLINE static Floats fetch(const std::byte* from) { return load_e4m3_256ths(from); }
};

// No integer holds the range of FP8, so its inputs stay floats.
struct E4m3Format {
  using Inputs = PlainInputs<FloatInputs>;
  using First = E4m3Format;
  using Rest = E4m3Format;
  static constexpr int kTileRows = 6;
  static constexpr int kLoneTileRows = kTileRows;
  static constexpr int kHalf = kBlockValues / 2;

  template <int Rows>
  TOKENMILL_INLINE static void add_block(Tile<Rows>& totals, const TileWeights& weights,
                                         size_t block, const Inputs* inputs) {
    for (size_t half = 2 * block; half < 2 * block + 2; ++half) {
      const std::byte* codes = weights.codes + half * kHalf * kPanelOutputs;
      Tile<Rows> sums;
      for_each_in_tile<Rows>([&](int row, int column) { sums[row][column] = Floats{}; });
      add_floats<E4m3Weights, kHalf, kPanelOutputs, kBlockValues>(
          sums, {codes, codes + kLanes}, inputs->values + half % 2 * kHalf);
      const float* scales = weights.expanded_scales + half * kPanelOutputs;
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
    const Floats steps = min(splat(127.0F - rule.static_offset),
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
