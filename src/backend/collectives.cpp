#include "backend/collectives.h"

namespace tokenmill {

template <class Piece>
void Collectives::trade_pieces(const Piece& piece) {
  for (int other = 0; other < shard_.tensor_size; ++other) {
    to_[other] = piece(shard_.tensor_rank, other);
    from_[other] = piece(other, shard_.tensor_rank);
  }
  trade(to_, from_);
}

void Collectives::share_columns(const Block& all, std::span<const Range> columns) {
  trade_pieces([&](int sender, int) { return all.columns(columns[sender]); });
}

void Collectives::share_rows(const Block& all, std::span<const Range> rows) {
  trade_pieces([&](int sender, int) { return all.some_rows(rows[sender]); });
}

void Collectives::collect_columns(const Block& all, std::span<const Range> columns) {
  trade_pieces([&](int sender, int receiver) {
    return receiver == 0 ? all.columns(columns[sender]) : Block();
  });
}

void Collectives::rows_to_columns(const Block& all, std::span<const Range> rows,
                                  std::span<const Range> columns) {
  trade_pieces([&](int sender, int receiver) {
    return all.some_rows(rows[sender]).columns(columns[receiver]);
  });
}

void Collectives::copy_from_first(const Block& all) {
  trade_pieces([&](int sender, int) { return sender == 0 ? all : Block(); });
}

}  // namespace tokenmill
