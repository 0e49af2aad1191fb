#include "backend/cpu/packed_adapter.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/rounding.h"

namespace tokenmill::cpu {
namespace {

// The share of an update that falls in a section, counted from there. It may have no rows.
LowRankUpdate share_of(LowRankUpdate update, const PackedSection& section) {
  const int offset = update.first_output - section.place().first_row;
  const int first = std::clamp(-offset, 0, update.up.rows);
  const int end = std::clamp(section.layout().stacked_outputs() - offset, first, update.up.rows);
  update.up = update.up.slice(first, end - first);
  update.first_output = offset + first;
  return update;
}

// One section's updates, each with its place among the stacked ranks.
class Stack {
 public:
  Stack(const MatrixLayout& layout, WeightFormat format) : layout_(layout), format_(format) {}

  void add(const LowRankUpdate& update) {
    parts_.push_back({update, ranks_});
    ranks_ += round_up(update.down.rows, 2);
  }

  // Places the weights at `bytes`, and advances it.
  PackedUpdate lay_out(size_t& bytes) const {
    PackedUpdate packed{
        .format = format_,
        .pair_bytes = size_t{2} * layout_.lanes * (format_ == WeightFormat::f32 ? 4 : 2),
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
      for (int row = 0; row < update.down.rows; ++row) {
        const int rank = first_rank + row;
        const size_t skipped = packed.pair_bytes * (rank / lanes) * packed.input_pairs;
        fill_lane(packed, update.down, row, 1, rank % lanes, memory + packed.down_offset + skipped);
      }
    }
    for (int column = 0; column < 2 * layout_.panels; ++column) {
      const PackedUpdate::Place place = packed.place_of(column / 2);
      const int first_rank = place.columns[column % 2].first_rank;
      for_each_output(column, [&](const Part& part, int row, int lane) {
        const size_t skipped = packed.pair_bytes * (part.first_rank - first_rank) / 2;
        fill_lane(packed, part.update.up, row, part.update.scale, lane,
                  memory + place.offsets[column % 2] + skipped);
      });
    }
  }

 private:
  struct Part {
    LowRankUpdate update;
    int first_rank;
  };

  // Calls visit(part, row of its `up`, lane) for each output of the column that has an update.
  template <class Visit>
  void for_each_output(int column, const Visit& visit) const {
    for (int lane = 0; lane < layout_.lanes; ++lane) {
      const int output = layout_.source_row(column / 2, column % 2 * layout_.lanes + lane);
      for (const Part& part : parts_) {
        const int row = output - part.update.first_output;
        if (row >= 0 && row < part.update.up.rows) visit(part, row, lane);
      }
    }
  }

  // A column that straddles two parts takes the ranks of both, with zeros for the other's.
  PackedUpdate::Column ranks_of(int column) const {
    int first = ranks_;
    int end = 0;
    for_each_output(column, [&](const Part& part, int, int) {
      first = std::min(first, part.first_rank);
      end = std::max(end, part.first_rank + round_up(part.update.down.rows, 2));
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
  WeightFormat format_;
  std::vector<Part> parts_;
  int ranks_ = 0;
};

}  // namespace

PackedAdapter::PackedAdapter(std::span<const LowRankUpdate> updates) {
  std::unordered_map<const PackedSection*, Stack> stacks;
  std::vector<const PackedSection*> order;
  for (const LowRankUpdate& update : updates) {
    const PackedMatrix& matrix = packed(*update.matrix);
    int rows = 0;
    for (const PackedSection& section : matrix.sections) {
      const LowRankUpdate share = share_of(update, section);
      if (share.up.rows == 0) continue;
      const auto [stack, is_new] =
          stacks.try_emplace(&section, section.layout(), matrix.update_format);
      if (is_new) order.push_back(&section);
      stack->second.add(share);
      rows += share.up.rows;
    }
    check(update.down.columns == matrix.inputs() && update.up.columns == update.down.rows &&
              rows == update.up.rows,
          "an update that fits its matrix");
  }
  // In the order given, so that what a kernel prefetches past its end is what comes next.
  size_t bytes = 0;
  for (const PackedSection* section : order) {
    by_section_.emplace(section, stacks.at(section).lay_out(bytes));
  }
  memory_ = MemoryRegion(bytes);
  for (const auto& [section, update] : by_section_) {
    stacks.at(section).fill(update, memory_.data());
    most_rank_vectors_ = std::max(most_rank_vectors_, update.rank_vectors);
  }
}

}  // namespace tokenmill::cpu
