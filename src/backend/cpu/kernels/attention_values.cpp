// The second half of a tile's work: weights times values.

#include "backend/cpu/kernels/attention_tile.h"

namespace tokenmill::cpu::TOKENMILL_ISA {
namespace {

constexpr float kTopProbability = kFullRangeDot ? 255 : 127;

// While a block's values are read, a share of the next segment's keys is fetched.
TOKENMILL_INLINE void prefetch_next_keys(const RowTile& tile, int block, int channel) {
  if (!tile.prefetches.include(block)) return;
  const std::byte* next = tile.prefetches.keys_of[block];
  const BlockLayout& layout = tile.layout;
  const int lines = layout.key_format == KvFormat::mxint8 ? kPanelOutputs / 4
                    : layout.key_format == KvFormat::f32  ? kPanelOutputs
                                                          : kPanelOutputs / 2;
  prefetch(next + channel / kPanelOutputs * lines * kCacheLine, lines);
  if (channel == 0) prefetch(next + layout.key_scales, 1);
}

template <int Rows>
TOKENMILL_INLINE void store_channels(const Tile<Rows>& totals, int channel, SoftmaxState* states) {
  for_each_in_tile<Rows>([&](int row, int column) {
    store(states[row].values + channel + column * kLanes, totals[row][column]);
  });
}

template <class Weights, int Rows>
[[gnu::noinline]] void weigh_float_values(const RowTile tile, SoftmaxState* states) {
  using Value = typename Weights::Inputs::Value;
  constexpr int kBlockBytes = kBlockCodes / Weights::kStepInputs * Weights::kLaneBytes;
  alignas(kCacheLine) Value weights[Rows][kSegmentPositions];
  for (int row = 0; row < Rows; ++row) {
    for (int i = tile.first(); i < tile.end(); i += kLanes) {
      Weights::Inputs::put(weights[row] + i, load(tile.scores[row] + i));
    }
  }
  const BlockLayout& layout = tile.layout;
  for (int channel = 0; channel < layout.value_blocks * kBlockValues; channel += kPanelOutputs) {
    const size_t offset =
        channel / kBlockValues * kBlockBytes + channel % kBlockValues * Weights::kLaneBytes;
    Tile<Rows> totals;
    for_each_in_tile<Rows>([&](int row, int column) { totals[row][column] = Floats{}; });
    for (int block = tile.first() / kBlockPositions; block < tile.end() / kBlockPositions;
         ++block) {
      prefetch_next_keys(tile, block, channel);
      const std::byte* values = tile.values[block] + offset;
      add_floats<Weights, kBlockPositions, kBlockValues, kSegmentPositions>(
          totals, {values, values + kLanes * Weights::kLaneBytes},
          weights[0] + block * kBlockPositions);
    }
    store_channels(totals, channel, states);
  }
}

// Probabilities for 32 channels, with those channels' value scales folded in.
struct ByteWeights {
  alignas(kCacheLine) uint8_t codes[kTileRows][kSegmentPositions];
  float scales[kTileRows][kSegmentPositions / kGroupPositions];
};

void round_weights(const RowTile& tile, int rows, int channel_block, ByteWeights& rounded) {
  const size_t scales_offset = tile.layout.value_scales + channel_block * kBlockPositions;
  for (int first = tile.first(); first < tile.end(); first += kGroupPositions) {
    Floats value_scales[kGroupVectors];
    TOKENMILL_UNROLL
    for (int i = 0; i < kGroupVectors; ++i) {
      value_scales[i] = from_exponent(load_u8(lane_of(tile, first + i * kLanes, scales_offset, 1)));
    }
    for (int row = 0; row < rows; ++row) {
      Floats weights[kGroupVectors];
      Floats largest = splat(1e-30F);
      TOKENMILL_UNROLL
      for (int i = 0; i < kGroupVectors; ++i) {
        weights[i] = load(tile.scores[row] + first + i * kLanes) * value_scales[i];
        largest = max(weights[i], largest);
      }
      largest = reduce_max(largest);
      const Floats inverse = kTopProbability / largest;
      TOKENMILL_UNROLL
      for (int i = 0; i < kGroupVectors; i += 4) {
        store(rounded.codes[row] + first + i * kLanes,
              pack_bytes({nearest(weights[i] * inverse), nearest(weights[i + 1] * inverse),
                          nearest(weights[i + 2] * inverse), nearest(weights[i + 3] * inverse)}));
      }
      rounded.scales[row][first / kGroupPositions] = largest[0] * (1 / kTopProbability);
    }
  }
}

template <int Rows>
TOKENMILL_INLINE void add_value_group(Tile<Rows>& totals, const RowTile& tile,
                                      const ByteWeights& weights, int group, int channel) {
  const size_t offset = channel / kBlockValues * kBlockCodes + channel % kBlockValues * 4;
  Ints sums[Rows][kColumns];
  for_each_in_tile<Rows>([&](int row, int column) { sums[row][column] = Ints{}; });
  for (int block = group * kGroupBlocks; block < (group + 1) * kGroupBlocks; ++block) {
    prefetch_next_keys(tile, block, channel);
    const std::byte* values = tile.values[block] + offset;
    add_byte_products<Unsigned::inputs, kBlockPositions / 4>(
        sums,
        [&](int step, int column) {
          return load<Bytes>(values + step * kBlockValues * 4 + column * kVectorBytes);
        },
        [&](int row) { return weights.codes[row] + block * kBlockPositions; });
  }
  for_each_in_tile<Rows>([&](int row, int column) {
    totals[row][column] = multiply_add(to_floats(sums[row][column]),
                                       splat(weights.scales[row][group]), totals[row][column]);
  });
}

template <int Rows>
[[gnu::noinline]] void weigh_integer_values(const RowTile tile, SoftmaxState* states) {
  ByteWeights weights;
  for (int channel = 0; channel < tile.layout.value_blocks * kBlockValues;
       channel += kPanelOutputs) {
    if (channel % kBlockValues == 0) round_weights(tile, Rows, channel / kBlockValues, weights);
    Tile<Rows> totals;
    for_each_in_tile<Rows>([&](int row, int column) { totals[row][column] = Floats{}; });
    for (int group = tile.first_group; group < tile.end_group; ++group) {
      add_value_group(totals, tile, weights, group, channel);
    }
    store_channels(totals, channel, states);
  }
}

}  // namespace

void weigh_values(const RowTile& tile, int rows, SoftmaxState* states) {
  with_weights(tile.layout.value_format, [&]<class Weights>(Weights) {
    with_constant_rows<kTileRows>(rows, [&]<int Rows>() {
      if constexpr (std::is_same_v<Weights, Mxint8Weights>) {
        weigh_integer_values<Rows>(tile, states);
      } else {
        weigh_float_values<Weights, Rows>(tile, states);
      }
    });
  });
}

}  // namespace tokenmill::cpu::TOKENMILL_ISA
