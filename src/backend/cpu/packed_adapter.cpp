#include "backend/cpu/packed_adapter.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/rounding.h"

namespace tokenmill::cpu {
namespace {

// One matrix's updates, each with its place among the stacked ranks.
class Stack {
 public:
  explicit Stack(const MatrixLayout& layout) : layout_(layout) {}

  void add(const LowRankUpdate& update) {
    const int stacked_outputs = layout_.outputs * (layout_.gated ? 2 : 1);
    check(update.down.columns == layout_.inputs && update.up.columns == update.down.rows &&
              update.first_output >= 0 && update.first_output + update.up.rows <= stacked_outputs,
          "an update that fits its matrix");
    parts_.push_back({&update, ranks_});
    ranks_ += round_up(update.down.rows, 2);
  }

  // Places the weights at `bytes`, and advances it.
  PackedUpdate lay_out(size_t& bytes) const {
    const WeightFormat format = update_format(layout_.format);
    PackedUpdate packed{
        .format = format,
        .pair_bytes = size_t{2} * layout_.lanes * (format == WeightFormat::f32 ? 4 : 2),
        .rank_vectors = divide_up(ranks_, layout_.lanes),
        .input_pairs = divide_up(layout_.inputs, 2),
        .down_offset = bytes};
    bytes += packed.pair_bytes * packed.rank_vectors * packed.input_pairs;
    for (int panel = 0; panel < layout_.panels; ++panel) {
      const PackedUpdate::Columns columns = {ranks_of(2 * panel), ranks_of(2 * panel + 1)};
      if (packed.runs.empty() || packed.runs.back().columns != columns) {
        packed.runs.push_back({panel, columns, bytes});
      }
      bytes += packed.pair_bytes * (columns[0].pairs + columns[1].pairs);
    }
    return packed;
  }

  // `memory` is zeroed.
  void fill(const PackedUpdate& packed, std::byte* memory) const {
    const int lanes = layout_.lanes;
    for (const auto& [update, first_rank] : parts_) {
      for (int row = 0; row < update->down.rows; ++row) {
        const int rank = first_rank + row;
        const size_t skipped = packed.pair_bytes * (rank / lanes) * packed.input_pairs;
        fill_lane(packed, update->down, row, 1, rank % lanes,
                  memory + packed.down_offset + skipped);
      }
    }
    for (int column = 0; column < 2 * layout_.panels; ++column) {
      const PackedUpdate::Place place = packed.place_of(column / 2);
      const int first_rank = place.columns[column % 2].first_rank;
      for_each_output(column, [&](const Part& part, int row, int lane) {
        const size_t skipped = packed.pair_bytes * (part.first_rank - first_rank) / 2;
        fill_lane(packed, part.update->up, row, part.update->scale, lane,
                  memory + place.offsets[column % 2] + skipped);
      });
    }
  }

 private:
  struct Part {
    const LowRankUpdate* update;
    int first_rank;
  };

  // Calls visit(part, row of its `up`, lane) for each output of the column that has an update.
  template <class Visit>
  void for_each_output(int column, const Visit& visit) const {
    for (int lane = 0; lane < layout_.lanes; ++lane) {
      const int output = layout_.source_row(column / 2, column % 2 * layout_.lanes + lane);
      for (const Part& part : parts_) {
        const int row = output - part.update->first_output;
        if (row >= 0 && row < part.update->up.rows) visit(part, row, lane);
      }
    }
  }

  // A column that straddles two parts takes the ranks of both, with zeros for the other's.
  PackedUpdate::Column ranks_of(int column) const {
    int first = ranks_;
    int end = 0;
    for_each_output(column, [&](const Part& part, int, int) {
      first = std::min(first, part.first_rank);
      end = std::max(end, part.first_rank + round_up(part.update->down.rows, 2));
    });
    first = std::min(first, end);
    return {first, (end - first) / 2};
  }

  void fill_lane(const PackedUpdate& packed, const FloatMatrix& from, int row, float scale,
                 int lane, std::byte* to) const {
    std::vector<float> values(from.columns);
    from.decode(row, 0, values);
    for (int i = 0; i < from.columns; ++i) {
      std::byte* pair = to + packed.pair_bytes * (i / 2);
      const float value = values[i] * scale;
      if (packed.format == WeightFormat::f32) {
        std::memcpy(pair + sizeof(value) * (i % 2 * layout_.lanes + lane), &value, sizeof(value));
      } else {
        const uint16_t narrow = float_to_bf16(value);
        std::memcpy(pair + sizeof(narrow) * (2 * lane + i % 2), &narrow, sizeof(narrow));
      }
    }
  }

  const MatrixLayout& layout_;
  std::vector<Part> parts_;
  int ranks_ = 0;
};

}  // namespace

PackedAdapter::PackedAdapter(std::span<const LowRankUpdate> updates) {
  std::unordered_map<const Matrix*, Stack> stacks;
  for (const LowRankUpdate& update : updates) {
    stacks.try_emplace(update.matrix, packed(*update.matrix).layout()).first->second.add(update);
  }
  // In the order given, so that what a kernel prefetches past its end is what comes next.
  size_t bytes = 0;
  for (const LowRankUpdate& update : updates) {
    if (by_matrix_.contains(update.matrix)) continue;
    by_matrix_.emplace(update.matrix, stacks.at(update.matrix).lay_out(bytes));
  }
  memory_ = MemoryRegion(bytes);
  for (const auto& [matrix, update] : by_matrix_) {
    stacks.at(matrix).fill(update, memory_.data());
    most_rank_vectors_ = std::max(most_rank_vectors_, update.rank_vectors);
  }
}

}  // namespace tokenmill::cpu
