#pragma once

#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/kernels/tiles.h"

// Inputs rounded to bytes, and their exact products with a block of weights.
//
// Without a four-byte dot product, x86 multiplies pairs of bytes into 16 bits, and widening each
// such sum would double the work. So the steps of a run add up in 16 bits, and the inputs' scale
// leaves room for that, whatever the weights are. Up to 6-bit integers, there is room anyway.
namespace tokenmill::cpu::TOKENMILL_ISA {

// A block of one row. Its Groups equal parts have weight scales of their own.
template <int Runs, int Groups>
struct ByteBlock {
  static constexpr int kGroups = Groups;
  static constexpr int kRuns = Runs;

  int8_t codes[kBlockValues];
  float scale;
  // Where a run's sum starts, which takes the weights' center back out. With pairs: two 16-bit
  // sums.
  int32_t corrections[kRuns];
  float sums[Groups];  // Of the inputs as rounded.

  // Where a row's totals start. For a row that integers cannot hold, set() makes that NaN.
  TOKENMILL_INLINE Floats start() const { return splat(scale * 0); }
};

template <int Runs, int Groups>
using ByteBlockOf = ByteBlock<kHasPairDot ? Runs : Groups, Groups>;

// Each lane gets the sum of the lanes whose products meet in one 16-bit sum.
template <class Vector>
TOKENMILL_INLINE Vector sum_of_pairs(Vector value) {
  const auto add_swapped = [&]<int Distance>() {
    if constexpr (Distance < kLanes) {
      value += bits_as<Vector>(swap_lanes<Distance>(bits_as<Floats>(value)));
    }
  };
  add_swapped.template operator()<1>();
  add_swapped.template operator()<4>();
  add_swapped.template operator()<8>();
  return value;
}

// Fills a Block for weights that are stored with Center added, and lie within ±Reach without it.
template <class Block, int Center, int Reach>
struct ByteInputs : Block {
  static constexpr int kRunVectors = kBlockVectors / Block::kRuns;
  static constexpr int kRunTerms = kBlockValues / Block::kRuns / 2;
  // What the magnitudes in one 16-bit sum may add up to, before each is rounded by up to a half.
  static constexpr int kRoom = INT16_MAX / Reach - kRunTerms / 2;

  // Multiples of `least_scale` stay exact if they fit.
  TOKENMILL_INLINE void set(const Floats (&block)[kBlockVectors], float least_scale,
                            ByteInputs& first_block) {
    const Floats largest = max(max(splat(Int8Inputs::kLeast), splat(127 * least_scale)),
                               bits_as<Floats>(reduce_max(extent_bits(block))));
    const Floats inverse = 127 / largest;
    const float unit = largest[0] * (1.0F / 127);
    int group_sums[Block::kGroups] = {};
    TOKENMILL_UNROLL
    for (int run = 0; run < Block::kRuns; ++run) {
      Words sum = {};
      TOKENMILL_UNROLL
      for (int i = run * kRunVectors; i < (run + 1) * kRunVectors; ++i) {
        const Ints rounded = nearest(block[i] * inverse);
        store_low_bytes(this->codes + i * kLanes, rounded);
        sum += bits_as<Words>(rounded);
      }
      sum = sum_of_pairs(sum);
      const uint32_t low = sum[0];
      const uint32_t high = sum[2];
      this->corrections[run] =
          kHasPairDot ? (-low * Center & 0xFFFF) | -high * Center << 16 : -(low + high) * Center;
      group_sums[run * Block::kGroups / Block::kRuns] += static_cast<int16_t>(low + high);
    }
    for (int group = 0; group < Block::kGroups; ++group) {
      this->sums[group] = group_sums[group] * unit;
    }
    this->scale = unit;
    if (!(unit <= Int8Inputs::kMaxScale)) first_block.scale = __builtin_nanf("");
  }

 private:
  // The bits of what code 127 must stand for, in some lane. As integers, NaN comes out on top.
  TOKENMILL_INLINE static Ints extent_bits(const Floats (&block)[kBlockVectors]) {
    const auto magnitude = [](Floats value) { return bits_as<Ints>(value) & 0x7FFFFFFF; };
    Ints extent = {};
    TOKENMILL_UNROLL
    for (int run = 0; run < Block::kRuns; ++run) {
      Floats sum = {};
      TOKENMILL_UNROLL
      for (int i = run * kRunVectors; i < (run + 1) * kRunVectors; ++i) {
        extent = max(extent, magnitude(block[i]));
        sum += bits_as<Floats>(magnitude(block[i]));
        // Unlike the additions, a pair's own sum saturates.
        if constexpr (kHasPairDot && Center + Reach > 128) {
          extent = max(extent, magnitude(block[i] + swap_lanes<1>(block[i])));
        }
      }
      if constexpr (kHasPairDot && kRoom < 127 * kRunTerms) {
        extent = max(extent, magnitude(sum_of_pairs(sum) * (127.0F / kRoom)));
      }
    }
    return extent;
  }
};

// Sets `sums` to the products of one group of a block. codes_at(step, column) gives the weights.
template <int Rows, class Block, class CodesAt>
TOKENMILL_INLINE void multiply_group(Ints (&sums)[Rows][kColumns], int group,
                                     const CodesAt& codes_at, const Block* inputs) {
  constexpr int kRunSteps = kBlockSteps / Block::kRuns;
  constexpr int kGroupRuns = Block::kRuns / Block::kGroups;
  if constexpr (kHasPairDot) {
    TOKENMILL_UNROLL
    for (int i = 0; i < kGroupRuns; ++i) {
      const int run = group * kGroupRuns + i;
      Shorts pairs[Rows][kColumns];
      for_each_in_tile<Rows>([&](int row, int column) {
        pairs[row][column] = bits_as<Shorts>(splat(inputs[row].corrections[run]));
      });
      TOKENMILL_UNROLL
      for (int step = run * kRunSteps; step < (run + 1) * kRunSteps; ++step) {
        const Bytes codes[kColumns] = {codes_at(step, 0), codes_at(step, 1)};
        for_each_in_tile<Rows>([&](int row, int column) {
          pairs[row][column] = dot_byte_pairs(pairs[row][column], codes[column],
                                              splat_word(inputs[row].codes + 4 * step));
        });
      }
      for_each_in_tile<Rows>([&](int row, int column) {
        const Ints wide = widen_pairs(pairs[row][column]);
        sums[row][column] = i == 0 ? wide : sums[row][column] + wide;
      });
    }
  } else {
    const int first = group * kRunSteps;
    for_each_in_tile<Rows>(
        [&](int row, int column) { sums[row][column] = splat(inputs[row].corrections[group]); });
    add_byte_products<kByteCenter == 0 ? Unsigned::neither : Unsigned::weights, kRunSteps>(
        sums, [&](int step, int column) { return codes_at(first + step, column); },
        [&](int row) { return inputs[row].codes + 4 * first; });
  }
}

}  // namespace tokenmill::cpu::TOKENMILL_ISA
