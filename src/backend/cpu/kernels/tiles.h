#pragma once

#include "backend/cpu/kernels/panel_format.h"
#include "backend/cpu/kernels/vector_math.h"

// Register tiles: some rows of inputs against two vectors of outputs. Linear layers and attention
// both multiply through these. Each lane owns one output and adds its terms in input order, so the
// number of rows in a tile never changes a result.
namespace tokenmill::cpu::TOKENMILL_ISA {

inline constexpr int kColumns = 2;
inline constexpr int kPanelOutputs = kColumns * kLanes;

template <int Rows>
using Tile = Floats[Rows][kColumns];
using ColumnPointers = const std::byte* [kColumns];

template <int Rows, class Body>
TOKENMILL_INLINE void for_each_in_tile(const Body& body) {
  TOKENMILL_UNROLL
  for (int row = 0; row < Rows; ++row) {
    TOKENMILL_UNROLL
    for (int column = 0; column < kColumns; ++column) body(row, column);
  }
}

TOKENMILL_INLINE Bytes splat_word(const void* from) {
  return bits_as<Bytes>(splat(load<int32_t>(from)));
}

// ---- Blocks of 32 inputs, as the tiles read them ----

struct FloatInputs {
  using Value = float;
  Value values[kBlockValues];

  static void put(Value* to, Floats from) { store(to, from); }
  void set(const Floats (&block)[kBlockVectors]) {
    for (int i = 0; i < kBlockVectors; ++i) put(values + i * kLanes, block[i]);
  }
};

struct Bf16Inputs {
  using Value = uint16_t;
  Value values[kBlockValues];

  static void put(Value* to, Floats from) { store_bf16(reinterpret_cast<std::byte*>(to), from); }
  void set(const Floats (&block)[kBlockVectors]) {
    for (int i = 0; i < kBlockVectors; ++i) put(values + i * kLanes, block[i]);
  }
};

// Weights are made unsigned by adding this. Without a full-range dot product, only codes within
// ±63 are; wider ones stay signed.
inline constexpr int kCodeOffset = kFullRangeDot ? 128 : 64;
inline constexpr int kInt8Offset = kFullRangeDot ? kCodeOffset : 0;

// What stands for zero among 8-bit weights. Only Arm multiplies signed bytes at full speed.
inline constexpr int kByteCenter = kFullRangeDot || kHasPairDot ? 128 : 0;

struct Int8Inputs {
  static constexpr float kMaxScale = uint64_t{1} << kMaxScaleExponent;
  static constexpr float kLeast = 128 / kMaxScale;

  int8_t codes[kBlockValues];
  float scale;
  int32_t offset_correction;  // Takes kCodeOffset back out of a dot product.

  TOKENMILL_INLINE void set(const Floats (&block)[kBlockVectors]) {
    const Floats largest = max(splat(kLeast), bits_as<Floats>(largest_magnitude_bits(block)));
    const Floats inverse = 127 / largest;
    Words sum = {};
    TOKENMILL_UNROLL
    for (int i = 0; i < kBlockVectors; ++i) {
      const Ints rounded = nearest(block[i] * inverse);
      store_low_bytes(codes + i * kLanes, rounded);
      sum -= bits_as<Words>(rounded);
    }
    scale = largest[0] * (1.0F / 127);
    offset_correction = static_cast<int32_t>(reduce_sum(sum)[0] * kCodeOffset);
  }
};

// ---- Float weights ----

// A type of float weight says how a step of kStepInputs inputs is loaded and added, in kParts
// parts.
template <int LaneBytes, int StepInputs, class InputBlock, int Parts = 1>
struct FloatWeightTraits {
  using Inputs = InputBlock;
  static constexpr int kLaneBytes = LaneBytes;
  static constexpr int kStepInputs = StepInputs;
  static constexpr int kParts = Parts;
};

struct F32Weights : FloatWeightTraits<4, 1, FloatInputs> {
  TOKENMILL_INLINE static Floats fetch(const std::byte* from, int /*part*/) { return load(from); }
  TOKENMILL_INLINE static Floats add(Floats sum, Floats weights, const float* input) {
    return multiply_add(weights, splat(*input), sum);
  }
};

struct F16Weights : F32Weights {
  static constexpr int kLaneBytes = 2;
  TOKENMILL_INLINE static Floats fetch(const std::byte* from, int /*part*/) {
    return load_f16(from);
  }
};

struct Bf16Weights : FloatWeightTraits<4, 2, FloatInputs, 2> {
  TOKENMILL_INLINE static Floats fetch(const std::byte* from, int part) {
    const auto pairs = load<Words>(from);
    return bits_as<Floats>(part == 0 ? pairs << 16 : pairs & 0xFFFF0000);
  }
  TOKENMILL_INLINE static Floats add(Floats sum, Floats weights, const float* input) {
    return F32Weights::add(sum, weights, input);
  }
};

struct Bf16DotWeights : FloatWeightTraits<4, 2, Bf16Inputs> {
  TOKENMILL_INLINE static Words fetch(const std::byte* from, int /*part*/) {
    return load<Words>(from);
  }
  TOKENMILL_INLINE static Floats add(Floats sum, Words pairs, const uint16_t* inputs) {
    if constexpr (kHasBf16Dot) return dot_bf16(sum, pairs, bits_as<Words>(splat_word(inputs)));
    __builtin_unreachable();
  }
};

// Adds Depth inputs. Weights have StepOutputs outputs in each step; rows are RowStride values
// apart.
template <class Weights, int Depth, int StepOutputs, int RowStride, int Rows>
TOKENMILL_INLINE void add_floats(Tile<Rows>& totals, const ColumnPointers& columns,
                                 const typename Weights::Inputs::Value* inputs) {
  TOKENMILL_UNROLL_PARTLY
  for (int step = 0; step < Depth / Weights::kStepInputs; ++step) {
    TOKENMILL_UNROLL
    for (int part = 0; part < Weights::kParts; ++part) {
      size_t offset = step * StepOutputs * Weights::kLaneBytes;
      // Loading again is free, and a step kept for its next part would push sums out of registers.
      if (Rows * kColumns + 4 >= kRegisters && part > 0) asm("" : "+r"(offset));
      const decltype(Weights::fetch(nullptr, 0)) weights[kColumns] = {
          Weights::fetch(columns[0] + offset, part), Weights::fetch(columns[1] + offset, part)};
      const auto* first = inputs + step * Weights::kStepInputs + part;
      for_each_in_tile<Rows>([&](int row, int column) {
        totals[row][column] =
            Weights::add(totals[row][column], weights[column], first + row * RowStride);
      });
    }
  }
}

// ---- Integer weights ----

// An integer tile holds its sums and its float totals; with few registers the totals spill.
inline constexpr int kIntegerTileRows = kRegisters == 32 ? 6 : 4;

enum class Unsigned { weights, inputs, neither };

// Adds some steps of byte products. codes_at(step, column) gives a vector of weights, and
// inputs_at(row) the row's bytes. The sums are exact, so their order does not matter.
template <Unsigned Side, int Steps, int Rows, class CodesAt, class InputsAt>
TOKENMILL_INLINE void add_byte_products(Ints (&sums)[Rows][kColumns], const CodesAt& codes_at,
                                        const InputsAt& inputs_at) {
#ifdef TOKENMILL_HAS_MATRIX_DOT
  constexpr int kPairs = Rows / 2;
  const auto swap_all_quarters = [&] {
    for_each_in_tile<kPairs>([&](int pair, int column) {
      swap_quarters(sums[2 * pair][column], sums[2 * pair + 1][column]);
    });
  };
  swap_all_quarters();
  TOKENMILL_UNROLL
  for (int step = 0; step < Steps && kPairs > 0; step += 2) {
    const Bytes early[kColumns] = {codes_at(step, 0), codes_at(step, 1)};
    const Bytes late[kColumns] = {codes_at(step + 1, 0), codes_at(step + 1, 1)};
    for_each_in_tile<kPairs>([&](int pair, int column) {
      dot_byte_matrices(sums[2 * pair][column], sums[2 * pair + 1][column], early[column],
                        late[column], inputs_at(2 * pair) + 4 * step,
                        inputs_at(2 * pair + 1) + 4 * step);
    });
  }
  swap_all_quarters();
  if constexpr (Rows % 2 == 0) return;
#else
  constexpr int kPairs = 0;
#endif
  TOKENMILL_UNROLL
  for (int step = 0; step < Steps; ++step) {
    const Bytes codes[kColumns] = {codes_at(step, 0), codes_at(step, 1)};
    for_each_in_tile<Rows>([&](int row, int column) {
      if (row < 2 * kPairs) return;
      const Bytes inputs = splat_word(inputs_at(row) + 4 * step);
      Ints& sum = sums[row][column];
      if constexpr (Side == Unsigned::weights) sum = dot_bytes(sum, codes[column], inputs);
      if constexpr (Side == Unsigned::inputs) sum = dot_bytes(sum, inputs, codes[column]);
      if constexpr (Side == Unsigned::neither) sum = dot_signed_bytes(sum, codes[column], inputs);
    });
  }
}

// A block's scales for the two vectors of outputs.
struct Scales {
  Floats columns[kColumns];

  TOKENMILL_INLINE Floats times(float input_scale, int column) const {
    return columns[column] * input_scale;
  }
};

// Adds one block. codes_at(step, column) gives the weights: signed, or with kCodeOffset added.
// Rows are RowStride bytes apart.
template <bool Signed, size_t RowStride, int Rows, class CodesAt, class BlockScales>
TOKENMILL_INLINE void add_integers(Tile<Rows>& totals, const CodesAt& codes_at,
                                   const BlockScales& scales, const Int8Inputs* first_row) {
  const auto inputs = [first_row](int row) -> const Int8Inputs& {
    return *reinterpret_cast<const Int8Inputs*>(reinterpret_cast<const std::byte*>(first_row) +
                                                row * RowStride);
  };
  Ints sums[Rows][kColumns];
  for_each_in_tile<Rows>([&](int row, int column) {
    sums[row][column] = Signed ? Ints{} : splat(inputs(row).offset_correction);
  });
  add_byte_products<Signed ? Unsigned::neither : Unsigned::weights, kBlockSteps>(
      sums, codes_at, [&](int row) { return inputs(row).codes; });
  for_each_in_tile<Rows>([&](int row, int column) {
    totals[row][column] = multiply_add(
        to_floats(sums[row][column]), scales.times(inputs(row).scale, column), totals[row][column]);
  });
}

}  // namespace tokenmill::cpu::TOKENMILL_ISA
