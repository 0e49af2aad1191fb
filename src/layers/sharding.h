#pragma once

#include <string_view>

#include "plan/shard.h"

// How a stage's ranks split a layer. Each computes some of a matrix's outputs from all of its
// inputs, so no sum is split, and a matrix of any format is cut only between rows.
namespace tokenmill {

// None for a stage of one rank. Throws Error, naming `what` is split, if a rank would get nothing.
Shares share_out(int total, const Shard& shard, std::string_view what);

// All of `total` if there are no shares.
Range own_part(const Shares& shares, int total);

struct HeadShares {
  Shares queries;
  Range own_keys;  // With more ranks than key heads, several hold the same one.
};

HeadShares share_heads(int query_heads, int kv_heads, const Shard& shard);

// The same shares, counted in the `width` columns that each head has.
Shares in_columns(Shares heads, int width);

}  // namespace tokenmill
