// Attention over one segment, a tile of query rows at a time: scores, softmax, weighted values.

#include <type_traits>

#include "backend/cpu/kernels/entry_points.h"
#include "backend/cpu/kernels/tiles.h"

namespace tokenmill::cpu::TOKENMILL_ISA {
namespace {

constexpr int kTileRows = kIntegerTileRows;
// Positions whose 8-bit probabilities share a scale. All work covers whole groups.
constexpr int kGroupPositions = 64;
constexpr int kGroupVectors = kGroupPositions / kLanes;
constexpr int kGroupBlocks = kGroupPositions / kBlockPositions;
constexpr float kTopProbability = kFullRangeDot ? 255 : 127;
constexpr int kBlockCodes = kBlockValues * kBlockPositions;

using NativeBf16Weights = std::conditional_t<kHasBf16Dot, Bf16DotWeights, Bf16Weights>;
struct Mxint8Weights {};

struct RowTile {
  const BlockLayout& layout;
  const std::byte* const* blocks;
  const std::byte* const* values;       // Each block's value codes.
  const std::byte* const* next_blocks;  // Null unless this tile is the one that prefetches.
  const std::byte* queries;
  const RowReach* reaches;
  int first;  // The positions that any row sees, in whole groups.
  int end;
  float (*scores)[kSegmentPositions];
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
  return tile.blocks[position / kBlockPositions] + part + position % kBlockPositions * lane_bytes;
}

template <class Weights, int Rows>
TOKENMILL_INLINE void add_key_block(Tile<Rows>& totals, const RowTile& tile, int position, int b) {
  if constexpr (std::is_same_v<Weights, Mxint8Weights>) {
    const auto scales_at = [&](int first) {
      return from_exponent(
          load_u8(lane_of(tile, first, tile.layout.key_scales + b * kBlockPositions, 1)));
    };
    const ColumnPointers columns = {lane_of(tile, position, b * kBlockCodes, 4),
                                    lane_of(tile, position + kLanes, b * kBlockCodes, 4)};
    add_integers<kInt8Offset == 0, kPreparedQueryBytes>(
        totals,
        [&](int step, int column) {
          return load<Bytes>(columns[column] + step * kBlockPositions * 4);
        },
        Scales{scales_at(position), scales_at(position + kLanes)},
        reinterpret_cast<const Int8Inputs*>(tile.queries) + b);
  } else {
    using Value = typename Weights::Inputs::Value;
    const size_t part = b * kBlockCodes / Weights::kStepInputs * Weights::kLaneBytes;
    add_floats<Weights, kBlockValues, kBlockPositions, kPreparedQueryBytes / sizeof(Value)>(
        totals,
        {lane_of(tile, position, part, Weights::kLaneBytes),
         lane_of(tile, position + kLanes, part, Weights::kLaneBytes)},
        reinterpret_cast<const Value*>(tile.queries) + b * kBlockValues);
  }
}

template <class Weights, int Rows>
[[gnu::noinline]] void score_keys(const RowTile tile) {
  const BlockLayout& layout = tile.layout;
  const int value_lines = static_cast<int>((layout.bytes - layout.values) / kCacheLine);
  for (int position = tile.first; position < tile.end; position += kPanelOutputs) {
    if (tile.next_blocks != nullptr) {
      for (int i = 0; i < kPanelOutputs; i += kBlockPositions) {
        prefetch(lane_of(tile, position + i, layout.values, 0), value_lines);
      }
    }
    Tile<Rows> totals;
    for_each_in_tile<Rows>([&](int row, int column) { totals[row][column] = Floats{}; });
    for (int b = 0; b < layout.key_blocks; ++b) {
      add_key_block<Weights>(totals, tile, position, b);
    }
    for_each_in_tile<Rows>([&](int row, int column) {
      store(tile.scores[row] + position + column * kLanes, totals[row][column]);
    });
  }
}

// score = cap * tanh(score / cap), in base 2.
void cap_scores(const RowTile& tile, int rows, float soft_cap) {
  const float cap = soft_cap * kLog2E;
  const float rate = 2 / soft_cap;
  for (int row = 0; row < rows; ++row) {
    for (int i = tile.first; i < tile.end; i += kLanes) {
      const Floats power = exp2(min(splat(64.0F), load(tile.scores[row] + i) * rate));
      store(tile.scores[row] + i, cap * (power - 1) / (power + 1));
    }
  }
}

TOKENMILL_INLINE void mask_unseen(const RowTile& tile, int row) {
  const Floats masked = splat(-__builtin_inff());
  const RowReach reach = tile.reaches[row];
  float* scores = tile.scores[row];
  for (int i = tile.first; i < reach.first; i += kLanes) {
    store(scores + i, lane_indices() >= reach.first - i ? load(scores + i) : masked);
  }
  for (int i = reach.end / kLanes * kLanes; i < tile.end; i += kLanes) {
    store(scores + i, lane_indices() < reach.end - i ? load(scores + i) : masked);
  }
}

// Turns a row's scores into weights relative to the largest.
template <Accuracy Kind>
TOKENMILL_INLINE void exponentiate(const RowTile& tile, int row, SoftmaxState& state) {
  mask_unseen(tile, row);
  float* scores = tile.scores[row];
  Floats even_max = splat(-__builtin_inff());
  Floats odd_max = even_max;
  for (int i = tile.first; i < tile.end; i += 2 * kLanes) {
    even_max = max(load(scores + i), even_max);
    odd_max = max(load(scores + i + kLanes), odd_max);
  }
  const Floats largest = reduce_max(max(even_max, odd_max));
  Floats sum = {};
  for (int first = tile.first; first < tile.end; first += kGroupPositions) {
    TOKENMILL_UNROLL_PARTLY
    for (int i = 0; i < kGroupPositions; i += kLanes) {
      const Floats weights = exp2<Kind>(load(scores + first + i) - largest);
      store(scores + first + i, weights);
      sum += weights;
    }
  }
  state.max_score = largest[0];
  state.weight_sum = reduce_sum(sum)[0];
}

template <Accuracy Kind>
[[gnu::noinline]] void exponentiate_rows(const RowTile tile, int rows, SoftmaxState* states) {
  for (int row = 0; row < rows; ++row) exponentiate<Kind>(tile, row, states[row]);
}

// While a block's values are read, a share of the next segment's keys is fetched.
TOKENMILL_INLINE void prefetch_next_keys(const RowTile& tile, int block, int channel) {
  if (tile.next_blocks == nullptr) return;
  const BlockLayout& layout = tile.layout;
  const int lines = layout.key_format == KvFormat::mxint8 ? kPanelOutputs / 4
                    : layout.key_format == KvFormat::f32  ? kPanelOutputs
                                                          : kPanelOutputs / 2;
  prefetch(tile.next_blocks[block] + channel / kPanelOutputs * lines * kCacheLine, lines);
  if (channel == 0) prefetch(tile.next_blocks[block] + layout.key_scales, 1);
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
  exponentiate_rows<Accuracy::full>(tile, Rows, states);
  for (int row = 0; row < Rows; ++row) {
    for (int i = tile.first; i < tile.end; i += kLanes) {
      Weights::Inputs::put(weights[row] + i, load(tile.scores[row] + i));
    }
  }
  const BlockLayout& layout = tile.layout;
  for (int channel = 0; channel < layout.value_blocks * kBlockValues; channel += kPanelOutputs) {
    const size_t offset =
        channel / kBlockValues * kBlockBytes + channel % kBlockValues * Weights::kLaneBytes;
    Tile<Rows> totals;
    for_each_in_tile<Rows>([&](int row, int column) { totals[row][column] = Floats{}; });
    for (int block = tile.first / kBlockPositions; block < tile.end / kBlockPositions; ++block) {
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
  for (int first = tile.first; first < tile.end; first += kGroupPositions) {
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
  exponentiate_rows<Accuracy::eight_bit>(tile, Rows, states);
  ByteWeights weights;
  for (int channel = 0; channel < tile.layout.value_blocks * kBlockValues;
       channel += kPanelOutputs) {
    if (channel % kBlockValues == 0) round_weights(tile, Rows, channel / kBlockValues, weights);
    Tile<Rows> totals;
    for_each_in_tile<Rows>([&](int row, int column) { totals[row][column] = Floats{}; });
    for (int group = tile.first / kGroupPositions; group < tile.end / kGroupPositions; ++group) {
      add_value_group(totals, tile, weights, group, channel);
    }
    store_channels(totals, channel, states);
  }
}

template <int Rows>
void attend_tile(const RowTile& tile, float soft_cap, SoftmaxState* states) {
  with_weights(tile.layout.key_format,
               [&]<class Weights>(Weights) { score_keys<Weights, Rows>(tile); });
  if (soft_cap > 0) cap_scores(tile, Rows, soft_cap);
  with_weights(tile.layout.value_format, [&]<class Weights>(Weights) {
    if constexpr (std::is_same_v<Weights, Mxint8Weights>) {
      weigh_integer_values<Rows>(tile, states);
    } else {
      weigh_float_values<Weights, Rows>(tile, states);
    }
  });
}

// What any of the rows sees, in whole groups.
RowReach joint_reach(const RowReach* reaches, int rows) {
  RowReach joint = reaches[0];
  for (int row = 1; row < rows; ++row) {
    joint = {min(joint.first, reaches[row].first), max(joint.end, reaches[row].end),
             joint.merge || reaches[row].merge};
  }
  return {joint.first / kGroupPositions * kGroupPositions,
          (joint.end + kGroupPositions - 1) / kGroupPositions * kGroupPositions, joint.merge};
}

void find_values(const SegmentAttention& segment, const std::byte* (&values)[kSegmentBlocks]) {
  const BlockLayout& layout = *segment.layout;
  if (!layout.latent) {
    for (int i = 0; i < kSegmentBlocks; ++i) values[i] = segment.blocks[i] + layout.values;
    return;
  }
  for (int i = 0; i < kSegmentBlocks; ++i) {
    if (i > 0 && segment.blocks[i] == segment.blocks[i - 1]) {
      values[i] = values[i - 1];
      continue;
    }
    std::byte* copy = segment.latent_values + i * layout.value_bytes;
    copy_latent_values(layout, segment.blocks[i], copy);
    values[i] = copy;
  }
}

void keep_state(const BlockLayout& layout, const SoftmaxState& fresh, bool merge,
                SoftmaxState& state) {
  if (merge) return merge_states(layout, fresh, state);
  std::memcpy(&state, &fresh,
              offsetof(SoftmaxState, values) + layout.value_blocks * kBlockValues * sizeof(float));
}

}  // namespace

void attend_segment(const SegmentAttention& segment) {
  alignas(kCacheLine) float scores[kTileRows][kSegmentPositions];
  const std::byte* values[kSegmentBlocks];
  find_values(segment, values);
  RowTile tile{
      .layout = *segment.layout, .blocks = segment.blocks, .values = values, .scores = scores};
  SoftmaxState fresh[kTileRows];
  for (int first = 0; first < segment.rows; first += kTileRows) {
    const int rows = min(kTileRows, segment.rows - first);
    tile.next_blocks = first == 0 ? segment.next_blocks : nullptr;
    tile.queries = segment.queries + first * kPreparedQueryBytes;
    tile.reaches = segment.reaches + first;
    const RowReach joint = joint_reach(tile.reaches, rows);
    tile.first = joint.first;
    tile.end = joint.end;

    SoftmaxState* states = segment.states + first;
    with_constant_rows<kTileRows>(rows, [&]<int Rows>() {
      attend_tile<Rows>(tile, segment.soft_cap, joint.merge ? fresh : states);
    });
    if (!joint.merge) continue;
    for (int row = 0; row < rows; ++row) {
      keep_state(tile.layout, fresh[row], tile.reaches[row].merge, states[row]);
    }
  }
}

void merge_states(const BlockLayout& layout, const SoftmaxState& later, SoftmaxState& state) {
  const Floats largest = max(splat(later.max_score), splat(state.max_score));
  const Floats kept = exp2(state.max_score - largest);
  const Floats added = exp2(later.max_score - largest);
  state.max_score = largest[0];
  state.weight_sum = state.weight_sum * kept[0] + later.weight_sum * added[0];
  for (int i = 0; i < layout.value_width; i += kLanes) {
    store(state.values + i,
          multiply_add(load(later.values + i), added, load(state.values + i) * kept));
  }
}

void finish_state(const BlockLayout& layout, const SoftmaxState& state, float* out) {
  const float inverse = 1 / state.weight_sum;
  for (int i = 0; i < layout.value_width; i += kLanes) {
    store_within(out, i, layout.value_width, load(state.values + i) * inverse);
  }
}

}  // namespace tokenmill::cpu::TOKENMILL_ISA
