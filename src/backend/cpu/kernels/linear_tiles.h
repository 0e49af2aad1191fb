#pragma once

#include <type_traits>

#include "backend/cpu/kernels/entry_points.h"
#include "backend/cpu/kernels/row_norm.h"
#include "backend/cpu/kernels/tiles.h"

// A linear kernel, made from a format. A format has:
//   Inputs         a block of one row, with set() and start()
//   add_block()    which adds one block of a panel to a tile
//   First, Rest    the formats for the first of several tiles and for the others
//   kTileRows, kLoneTileRows
namespace tokenmill::cpu::TOKENMILL_ISA {

// How far a lone tile prefetches ahead of the weights that it reads.
inline constexpr size_t kStreamLead = 4096;
inline constexpr int kInputLead = 8192;

// A panel as the tiles read it.
struct TileWeights {
  const std::byte* codes;
  const std::byte* scales;
  std::byte* unpacked;
  // Null, or [block or half][output].
  const float* expanded_scales;
  const float* expanded_offsets;
  CodeType code_type;
};

// Memory to prefetch while computing, a share with each piece of the work.
struct Stream {
  const std::byte* next;
  size_t share;

  TOKENMILL_INLINE void advance() {
    prefetch(next, static_cast<int>((share + kCacheLine - 1) / kCacheLine));
    next += share;
  }
};

// Fills the expanded lists of `weights`, and prefetches as many bytes as the scales take.
void expand_scales(const PanelProduct& product, TileWeights& weights, const std::byte* ahead);

// One block of a row as the matrix's codes take it.
void read_by_rule(const NormalizedRow& row, const RowRule& rule, int first,
                  Floats (&block)[kBlockVectors]);

template <class Inputs>
void prepare(const InputRows& input, const RowRule* rule, std::byte* to) {
  auto* prepared = reinterpret_cast<Inputs*>(to);
  const int width = input.width;
  const int rows = input.count;
  const bool is_dense = input.indices == nullptr && input.stride == static_cast<size_t>(width);
  const auto row_at = [&](int row) {
    return input.values + (input.indices != nullptr ? input.indices[row] : row) * input.stride;
  };
  const float least_scale = rule != nullptr ? rule->static_scale : 0;
  // Other cores wrote much of this, and the hardware's prefetcher is slow to start.
  prefetch(reinterpret_cast<const std::byte*>(row_at(0)),
           min((is_dense ? rows : 1) * width * sizeof(float), kInputLead) / kCacheLine);
  for (int row = 0; row < rows; ++row) {
    const float* values = row_at(row);
    const auto* ahead = is_dense
                            ? reinterpret_cast<const std::byte*>(values) + kInputLead
                            : reinterpret_cast<const std::byte*>(row_at(min(row + 1, rows - 1)));
    const NormalizedRow normalized(values, width, input.norm);
    for (int first = 0; first < width; first += kBlockValues) {
      prefetch(ahead + first * sizeof(float), 2);
      Floats block[kBlockVectors];
      if (rule == nullptr) {
        normalized.read(first, block);
      } else {
        // A copy, because an array whose address is taken does not stay in registers.
        Floats ruled[kBlockVectors];
        read_by_rule(NormalizedRow(normalized), *rule, first, ruled);
        TOKENMILL_UNROLL
        for (int i = 0; i < kBlockVectors; ++i) block[i] = ruled[i];
      }
      prepared[first / kBlockValues * rows + row].set(block, least_scale, prepared[row]);
    }
  }
}

template <class Format, int Rows>
[[gnu::noinline]] void multiply_tile(const PanelProduct& product, const TileWeights& panel,
                                     int first_row, Stream stream) {
  const TileWeights weights = panel;
  const int blocks = product.panel.blocks;
  const auto* inputs = reinterpret_cast<const typename Format::Inputs*>(product.inputs) +
                       static_cast<size_t>(first_row) * blocks;
  for_each_in_tile<Rows>([&](int row, int column) {
    __builtin_prefetch(product.out + (first_row + row) * product.out_stride + column * kLanes, 1);
  });
  Tile<Rows> totals;
  for_each_in_tile<Rows>([&](int row, int column) { totals[row][column] = inputs[row].start(); });
  for (int block = 0; block < blocks; ++block, inputs += Rows) {
    stream.advance();
    Format::add_block(totals, weights, block, inputs);
  }
  Floats finished[Rows * kColumns];
  for_each_in_tile<Rows>(
      [&](int row, int column) { finished[row * kColumns + column] = totals[row][column]; });
  write_rows(product, first_row, Rows, finished);
}

template <class Format, int MaxRows = Format::kTileRows>
void multiply_rows(const PanelProduct& product, const TileWeights& weights, int first_row,
                   Stream stream) {
  with_constant_rows<MaxRows>(product.rows - first_row, [&]<int Rows>() {
    multiply_tile<Format, Rows>(product, weights, first_row, stream);
  });
}

template <class Format>
void multiply(const PanelProduct& product) {
  constexpr int kTileRows = Format::kTileRows;
  const Panel& panel = product.panel;
  const bool is_lone = product.lone_tile || product.rows <= kTileRows;
  TileWeights weights = {.codes = panel.codes,
                         .scales = panel.scales,
                         .unpacked = product.unpacked,
                         .code_type = panel.format->scheme.codes};
  // Several tiles share the fetching of the next panel, so that memory and arithmetic overlap.
  const std::byte* ahead = is_lone ? panel.codes + kStreamLead : panel.scales + panel.bytes;
  size_t bytes = panel.bytes;
  if (panel.format->expands_scales) {
    expand_scales(product, weights, ahead);
    ahead += panel.codes - panel.scales;
    bytes -= panel.codes - panel.scales;
  }
  const size_t block_bytes = bytes / panel.blocks;
  if (is_lone) {
    return multiply_rows<Format, Format::kLoneTileRows>(product, weights, 0, {ahead, block_bytes});
  }
  const auto stream_for = [&](int first_row) {
    const auto share = [&](int rows) { return block_bytes * rows / product.rows; };
    const size_t done = share(first_row);
    return Stream{ahead + done * panel.blocks,
                  share(min(first_row + kTileRows, product.rows)) - done};
  };
  multiply_tile<typename Format::First, kTileRows>(product, weights, 0, stream_for(0));
  if constexpr (!std::is_same_v<typename Format::First, Format>) weights.codes = weights.unpacked;
  for (int row = kTileRows; row < product.rows; row += kTileRows) {
    multiply_rows<typename Format::Rest>(product, weights, row, stream_for(row));
  }
}

template <class Format, class Inputs = typename Format::Inputs>
inline constexpr LinearKernel kKernelFor = {.tile_rows = Format::kTileRows,
                                            .lone_tile_rows = Format::kLoneTileRows,
                                            .input_block_bytes = sizeof(Inputs),
                                            .prepare = prepare<Inputs>,
                                            .multiply = multiply<Format>};

}  // namespace tokenmill::cpu::TOKENMILL_ISA
