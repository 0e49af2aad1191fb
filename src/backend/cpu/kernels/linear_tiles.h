#pragma once

#include <type_traits>

#include "backend/cpu/kernels/entry_points.h"
#include "backend/cpu/kernels/row_norm.h"
#include "backend/cpu/kernels/tiles.h"

// A linear kernel, made from a format. A format has:
//   Inputs         a block of one row, with set() and start()
//   Weights        a TileWeights, or what else add_block needs of a panel
//   add_block()    which adds one block of a panel to a tile
//   First, Rest    the formats for the first of several tiles and for the others
//   kTileRows, kLoneTileRows, kBits
namespace tokenmill::cpu::TOKENMILL_ISA {

inline constexpr int kInputLead = 8192;

// A panel as the tiles read it.
struct TileWeights {
  const std::byte* scales;
  std::byte* unpacked;
  // Null, or [block or half][output].
  const float* expanded_scales;
  const float* expanded_offsets;
  CodeType code_type;
};

// Where a tile finds its codes.
enum class Source {
  memory,  // In strands that it must prefetch itself.
  cache,   // In strands, or kept.
  kept,    // As the first tile left them, one block after another.
};

template <int Bits, Source From = Source::cache>
struct CodeBlock {
  static constexpr int kBytes = kBlockValues * kPanelOutputs * Bits / 8;
  static constexpr int kPieceBytes = kBytes / kStrands<Bits>;

  const std::byte* start;
  size_t strand_bytes;
  size_t lead;

  TOKENMILL_INLINE const std::byte* at(int offset) const {
    if constexpr (From == Source::kept) return start + offset;
    return start + offset / kPieceBytes * strand_bytes + offset % kPieceBytes;
  }

  // To be called with each read. A block's prefetches all at once cost a fifth of the bandwidth.
  TOKENMILL_INLINE void fetch_ahead(const std::byte* from, int bytes) const {
    if constexpr (From == Source::memory) {
      prefetch(from + lead, (bytes + kCacheLine - 1) / kCacheLine);
    }
  }
};

// The codes that a tile reads.
struct PanelCodeBlocks {
  const std::byte* start;
  size_t strand_bytes;
  size_t block_stride;
};

// Several tiles share the fetching of the next panel, so that memory and arithmetic overlap. With
// each block, a tile fetches from one strand.
struct NextPanel {
  const std::byte* codes;
  const std::byte* end;  // Where a strand after the last would start.
  size_t strand_bytes;
  size_t rewind;  // From past the last strand to the next bytes of the first.
  int lines;

  TOKENMILL_INLINE void fetch() {
    prefetch(codes, 1);
    if (lines > 1) prefetch(codes + kCacheLine, lines - 1);
    codes += strand_bytes;
    if (codes >= end) {
      codes -= rewind;
      asm("" : "+r"(codes));  // A branch takes fewer instructions than a conditional move.
    }
  }
};

// What a tile prefetches, besides what CodeBlock does.
struct Lookahead {
  const std::byte* scales;
  size_t scale_stride;
  NextPanel next_panel;
};

// Fills the expanded lists of `weights`.
void expand_scales(const PanelProduct& product, TileWeights& weights);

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

template <class Format, int Rows, Source From>
[[gnu::noinline]] void multiply_tile(const PanelProduct& product,
                                     const typename Format::Weights& panel_weights,
                                     const PanelCodeBlocks& codes, const Lookahead& lookahead,
                                     int first_row) {
  const typename Format::Weights weights = panel_weights;
  Lookahead ahead = lookahead;
  CodeBlock<Format::kBits, From> own = {codes.start, codes.strand_bytes, product.strand_lead};
  const size_t stride = From == Source::cache  ? codes.block_stride
                        : From == Source::kept ? own.kBytes
                                               : own.kPieceBytes;
  const size_t blocks = product.panel.blocks;
  const auto* inputs =
      reinterpret_cast<const typename Format::Inputs*>(product.inputs) + first_row * blocks;
  for_each_in_tile<Rows>([&](int row, int column) {
    __builtin_prefetch(product.out + (first_row + row) * product.out_stride + column * kLanes, 1);
  });
  Tile<Rows> totals;
  for_each_in_tile<Rows>([&](int row, int column) { totals[row][column] = inputs[row].start(); });
  const auto* const end = inputs + blocks * Rows;
  for (size_t block = 0; inputs != end; ++block, inputs += Rows, own.start += stride) {
    if constexpr (Format::kBits <= 8) {
      // Few schemes have more than four bytes of scales to a block.
      prefetch(ahead.scales, (4 * kPanelOutputs + kCacheLine - 1) / kCacheLine);
      ahead.scales += ahead.scale_stride;
    }
    if constexpr (From != Source::memory) ahead.next_panel.fetch();
    Format::add_block(totals, weights, own, block, inputs);
  }
  // A copy, because an array whose address is taken does not stay in registers.
  Floats finished[Rows * kColumns];
  for_each_in_tile<Rows>(
      [&](int row, int column) { finished[row * kColumns + column] = totals[row][column]; });
  write_rows(product, first_row, Rows, finished);
}

TOKENMILL_INLINE Lookahead next_scales_of(const Panel& panel, unsigned tiles) {
  const unsigned visits = panel.blocks * tiles;
  return {panel.scales + panel.scale_bytes,
          static_cast<unsigned>(panel.scale_bytes + visits - 1) / visits};
}

template <class Format, int MaxRows>
TOKENMILL_INLINE void multiply_lone(const PanelProduct& product,
                                    const typename Format::Weights& weights) {
  const Panel& panel = product.panel;
  const PanelCodeBlocks codes = {panel.codes, panel.strand_bytes};
  const Lookahead ahead = next_scales_of(panel, 1);
  with_constant_rows<MaxRows>(product.rows, [&]<int Rows>() {
    multiply_tile<Format, Rows, Source::memory>(product, weights, codes, ahead, 0);
  });
}

template <class Format>
void multiply(const PanelProduct& product) {
  constexpr int kTileRows = Format::kTileRows;
  constexpr int kOwnStrands = kStrands<Format::kBits>;
  constexpr size_t kPieceBytes = CodeBlock<Format::kBits>::kPieceBytes;
  const Panel& panel = product.panel;
  TileWeights weights = {.scales = panel.scales,
                         .unpacked = product.unpacked,
                         .code_type = panel.format->scheme.codes};
  if (panel.format->expands_scales) expand_scales(product, weights);
  if (product.lone_tile || product.rows <= kTileRows) {
    return multiply_lone<Format, Format::kLoneTileRows>(product, weights);
  }

  const unsigned tiles = (product.rows + kTileRows - 1) / kTileRows;
  const unsigned panel_bytes = panel.blocks * kPieceBytes;  // In each strand.
  const unsigned share = (panel_bytes + tiles - 1) / tiles;
  const unsigned visits = max(1, panel.blocks / kOwnStrands);
  const unsigned advance = (share + visits - 1) / visits;
  const size_t all_strands = kOwnStrands * panel.strand_bytes;
  Lookahead ahead = next_scales_of(panel, tiles);
  ahead.next_panel = {.codes = panel.codes + panel_bytes,
                      .end = panel.codes + panel_bytes + all_strands,
                      .strand_bytes = panel.strand_bytes,
                      .rewind = all_strands - advance,
                      .lines = static_cast<int>((advance + kCacheLine - 1) / kCacheLine)};
  PanelCodeBlocks codes = {panel.codes, panel.strand_bytes, kPieceBytes};
  multiply_tile<typename Format::First, kTileRows, Source::cache>(product, weights, codes, ahead,
                                                                  0);
  using Rest = typename Format::Rest;
  constexpr bool kKeeps = !std::is_same_v<typename Format::First, Format>;
  if constexpr (kKeeps) {
    codes = {weights.unpacked, CodeBlock<Rest::kBits>::kPieceBytes, CodeBlock<Rest::kBits>::kBytes};
  }
  for (int row = kTileRows; row < product.rows; row += kTileRows) {
    ahead.scales += ahead.scale_stride * panel.blocks;
    ahead.next_panel.codes += share;
    with_constant_rows<kTileRows>(product.rows - row, [&]<int Rows>() {
      // Only whole tiles are worth compiling for each source.
      constexpr Source kFrom = kKeeps && Rows == kTileRows ? Source::kept : Source::cache;
      multiply_tile<Rest, Rows, kFrom>(product, weights, codes, ahead, row);
    });
  }
}

template <class Format, class Inputs = typename Format::Inputs>
inline constexpr LinearKernel kKernelFor = {.tile_rows = Format::kTileRows,
                                            .lone_tile_rows = Format::kLoneTileRows,
                                            .input_block_bytes = sizeof(Inputs),
                                            .prepare = prepare<Inputs>,
                                            .multiply = multiply<Format>};

}  // namespace tokenmill::cpu::TOKENMILL_ISA
