#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "plan/shard.h"

namespace tokenmill {

// Rows of floats in host memory.
struct Block {
  float* values = nullptr;
  int rows = 0;
  int width = 0;
  size_t stride = 0;

  Block columns(Range range) const { return {values + range.first, rows, range.count, stride}; }
  Block some_rows(Range range) const {
    return {values + range.first * stride, range.count, width, stride};
  }
};

// How a back end reaches the other ranks. Values are only ever moved, and never summed, so a split
// model gives the same bits as a whole one. Every rank of a stage makes the same calls, which throw
// Error once the group has failed.
class Collectives {
 public:
  explicit Collectives(const Shard& shard)
      : shard_(shard), to_(shard.tensor_size), from_(shard.tensor_size) {}
  Collectives(const Collectives&) = delete;
  Collectives& operator=(const Collectives&) = delete;
  virtual ~Collectives() = default;

  const Shard& shard() const { return shard_; }

  // Each rank has its own columns, or its own rows, and gets the others.
  void share_columns(const Block& all, std::span<const Range> columns);
  void share_rows(const Block& all, std::span<const Range> rows);
  // As share_columns, but only the stage's first rank gets them.
  void collect_columns(const Block& all, std::span<const Range> columns);
  // Each rank has its own rows, and gets its own columns of the others.
  void rows_to_columns(const Block& all, std::span<const Range> rows,
                       std::span<const Range> columns);
  void copy_from_first(const Block& all);

  // To the rank in the same place of the next stage, and from that of the one before. The first
  // stage follows the last. pass_on() returns before the block has been taken over.
  virtual void pass_on(const Block& block) = 0;
  virtual void take_over(const Block& block) = 0;

 private:
  // Sends to[r] to rank r of the stage, and fills from[r] with what that sends here. This rank's
  // own two are ignored.
  virtual void trade(std::span<const Block> to, std::span<const Block> from) = 0;

  // `piece(sender, receiver)` is what passes between two ranks.
  template <class Piece>
  void trade_pieces(const Piece& piece);

  Shard shard_;
  std::vector<Block> to_;
  std::vector<Block> from_;
};

}  // namespace tokenmill
