// Attention over one segment, a tile of query rows at a time.

#include "backend/cpu/kernels/attention_tile.h"

namespace tokenmill::cpu::TOKENMILL_ISA {
namespace {

// What any of the rows sees.
RowReach joint_reach(const RowReach* reaches, int rows) {
  RowReach joint = reaches[0];
  for (int row = 1; row < rows; ++row) {
    joint = {min(joint.first, reaches[row].first), max(joint.end, reaches[row].end),
             joint.merge || reaches[row].merge};
  }
  return joint;
}

// A lone tile fetches its own values just ahead of their use, which keeps them in the first cache.
// Several tiles share out the next segment, so that memory is busy during them all.
Prefetches prefetches_of(const SegmentAttention& segment, int tile, int tiles) {
  if (tiles == 1) return {segment.blocks, segment.next_blocks, ~0U};
  unsigned share = 0;
  for (int block = tile; block < kSegmentBlocks; block += tiles) share |= 1U << block;
  return {segment.next_blocks, segment.next_blocks, share};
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

void attend_tile(RowTile& tile, int rows, float soft_cap, SoftmaxState* states) {
  const RowReach joint = joint_reach(tile.reaches, rows);
  tile.first_group = joint.first / kGroupPositions;
  tile.end_group = (joint.end + kGroupPositions - 1) / kGroupPositions;
  SoftmaxState fresh[kTileRows];
  SoftmaxState* results = joint.merge ? fresh : states;
  weigh_positions(tile, rows, soft_cap, results);
  weigh_values(tile, rows, results);
  if (!joint.merge) return;
  for (int row = 0; row < rows; ++row) {
    keep_state(tile.layout, fresh[row], tile.reaches[row].merge, states[row]);
  }
}

}  // namespace

void attend_segment(const SegmentAttention& segment) {
  alignas(kCacheLine) float scores[kTileRows][kSegmentPositions];
  const std::byte* values[kSegmentBlocks];
  find_values(segment, values);
  RowTile tile{
      .layout = *segment.layout, .blocks = segment.blocks, .values = values, .scores = scores};
  // Tiles are of one size, as a last one of a single row would wait on its loads.
  const int tiles = (segment.rows + kTileRows - 1) / kTileRows;
  for (int index = 0, first = 0; index < tiles; ++index) {
    const int rows = (segment.rows - first) / (tiles - index);
    tile.prefetches = prefetches_of(segment, index, tiles);
    tile.queries = segment.queries + first * kPreparedQueryBytes;
    tile.reaches = segment.reaches + first;
    attend_tile(tile, rows, segment.soft_cap, segment.states + first);
    first += rows;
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
