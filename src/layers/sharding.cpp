#include "layers/sharding.h"

#include "base/error.h"

namespace tokenmill {
namespace {

// The widest panel of a packed matrix. Cuts fall between panels where that costs little balance.
constexpr int kPanelOutputs = 32;
constexpr int kPanelsForBalance = 8;

void check_enough(int total, const Shard& shard, std::string_view what) {
  if (total >= shard.tensor_size) return;
  throw Error("--tensor-parallel-size {} is more than the model's {} {}", shard.tensor_size, total,
              what);
}

}  // namespace

Shares share_out(int total, const Shard& shard, std::string_view what) {
  if (shard.tensor_size == 1) return {};
  check_enough(total, shard, what);
  const bool is_wide = total / shard.tensor_size >= kPanelOutputs * kPanelsForBalance;
  return {deal(total, shard.tensor_size, is_wide ? kPanelOutputs : 1), shard.tensor_rank};
}

Range own_part(const Shares& shares, int total) { return shares ? shares.own() : Range{0, total}; }

HeadShares share_heads(int query_heads, int kv_heads, const Shard& shard) {
  if (shard.tensor_size == 1) return {.own_keys = {0, kv_heads}};
  check_enough(query_heads, shard, "attention heads");
  const int group = query_heads / kv_heads;
  HeadShares shares{.queries = {.own_rank = shard.tensor_rank}};
  if (shard.tensor_size <= kv_heads) {
    const std::vector<Range> keys = deal(kv_heads, shard.tensor_size);
    for (const Range& range : keys) shares.queries.by_rank.push_back(range.times(group));
    shares.own_keys = keys[shard.tensor_rank];
    return shares;
  }
  for (int key = 0; const Range& ranks : deal(shard.tensor_size, kv_heads)) {
    for (const Range& queries : deal(group, ranks.count)) {
      shares.queries.by_rank.push_back({key * group + queries.first, queries.count});
    }
    if (ranks.contains(shard.tensor_rank)) shares.own_keys = {key, 1};
    ++key;
  }
  return shares;
}

Shares in_columns(Shares heads, int width) {
  for (Range& range : heads.by_rank) range = range.times(width);
  return heads;
}

}  // namespace tokenmill
