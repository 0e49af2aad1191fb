// The first half of a tile's work: queries times keys, and the softmax.

#include "backend/cpu/kernels/attention_tile.h"

namespace tokenmill::cpu::TOKENMILL_ISA {
namespace {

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
  for (int position = tile.first(); position < tile.end(); position += kPanelOutputs) {
    for (int i = 0; i < kPanelOutputs; i += kBlockPositions) {
      const int block = (position + i) / kBlockPositions;
      if (!tile.prefetches.include(block)) continue;
      prefetch(tile.prefetches.values_of[block] + layout.values, value_lines);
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
    for (int i = tile.first(); i < tile.end(); i += kLanes) {
      const Floats power = exp2(min(splat(64.0F), load(tile.scores[row] + i) * rate));
      store(tile.scores[row] + i, cap * (power - 1) / (power + 1));
    }
  }
}

TOKENMILL_INLINE void mask_unseen(const RowTile& tile, int row) {
  const Floats masked = splat(-__builtin_inff());
  const RowReach reach = tile.reaches[row];
  float* scores = tile.scores[row];
  for (int i = tile.first(); i < reach.first; i += kLanes) {
    store(scores + i, lane_indices() >= reach.first - i ? load(scores + i) : masked);
  }
  for (int i = reach.end / kLanes * kLanes; i < tile.end(); i += kLanes) {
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
  for (int i = tile.first(); i < tile.end(); i += 2 * kLanes) {
    even_max = max(load(scores + i), even_max);
    odd_max = max(load(scores + i + kLanes), odd_max);
  }
  const Floats largest = reduce_max(max(even_max, odd_max));
  Floats sum = {};
  for (int first = tile.first(); first < tile.end(); first += kGroupPositions) {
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

}  // namespace

void weigh_positions(const RowTile& tile, int rows, float soft_cap, SoftmaxState* states) {
  with_weights(tile.layout.key_format, [&]<class Weights>(Weights) {
    with_constant_rows<kTileRows>(rows, [&]<int Rows>() { score_keys<Weights, Rows>(tile); });
  });
  if (soft_cap > 0) cap_scores(tile, rows, soft_cap);
  if (tile.layout.value_format == KvFormat::mxint8) {
    exponentiate_rows<Accuracy::eight_bit>(tile, rows, states);
  } else {
    exponentiate_rows<Accuracy::full>(tile, rows, states);
  }
}

}  // namespace tokenmill::cpu::TOKENMILL_ISA
