#include <type_traits>

#include "backend/cpu/kernels/entry_points.h"
#include "backend/cpu/kernels/row_norm.h"
#include "backend/cpu/kernels/tiles.h"

namespace tokenmill::cpu::TOKENMILL_ISA {
namespace {

// How far a lone tile prefetches ahead of the weights that it reads.
constexpr size_t kStreamLead = 4096;
constexpr int kInputLead = 8192;

// A format adds one block of a panel to a tile. `Rest` is the format that later tiles read.

template <class Weights>
struct FloatFormat {
  using Inputs = typename Weights::Inputs;
  using Rest = FloatFormat;
  static constexpr int kTileRows = kRegisters == 32 ? 12 : Weights::kStepInputs == 2 ? 5 : 6;
  static constexpr int kLoneTileRows = kTileRows;
  static constexpr int kBlockBytes =
      kBlockValues / Weights::kStepInputs * kPanelOutputs * Weights::kLaneBytes;

  template <int Rows>
  TOKENMILL_INLINE static void add_block(Tile<Rows>& totals, const Panel& panel, std::byte*,
                                         size_t block, const Inputs* inputs) {
    const std::byte* weights = panel.codes + block * kBlockBytes;
    add_floats<Weights, kBlockValues, kPanelOutputs, kBlockValues>(
        totals, {weights, weights + kLanes * Weights::kLaneBytes}, inputs->values);
  }
};

struct IntegerFormat {
  using Inputs = Int8Inputs;
  static constexpr int kTileRows = kIntegerTileRows;
  static constexpr int kLoneTileRows = kRegisters == 32 ? 8 : kTileRows;

  static size_t code_offset(size_t block, int step, int column) {
    return block * kBlockValues * kPanelOutputs + (step * kColumns + column) * kVectorBytes;
  }
};

struct Int8Format : IntegerFormat {
  using Rest = Int8Format;

  template <int Rows>
  TOKENMILL_INLINE static void add_block(Tile<Rows>& totals, const Panel& panel, std::byte*,
                                         size_t block, const Inputs* inputs) {
    const std::byte* scales = panel.scales + block * kPanelOutputs * 2;
    add_integers<kInt8Offset == 0, sizeof(Inputs)>(
        totals,
        [&](int step, int column) {
          return load<Bytes>(panel.codes + code_offset(block, step, column));
        },
        Scales{load_f16(scales), load_f16(scales + kLanes * 2)}, inputs);
  }
};

struct Fp6Tables {
  uint8_t whole[64];
  uint8_t low[64];
  uint8_t high[64];
};

constexpr Fp6Tables kFp6Tables = [] {
  Fp6Tables tables{};
  for (int code = 0; code < 64; ++code) {
    tables.whole[code] = kFp6Low[code & 15] + kFp6High[code >> 2] + kCodeOffset;
    tables.low[code] = kFp6Low[code & 15];
    tables.high[code] = kFp6High[code & 15] + kCodeOffset;
  }
  return tables;
}();

// Three vectors hold four: their own in the low six bits, and the fourth in their top bits.
TOKENMILL_INLINE Bytes decode_fp6(const std::byte* three_vectors, int index) {
  const auto vector = [&](int i) { return load<Words>(three_vectors + i * kVectorBytes); };
  const auto select = [](uint32_t mask, Words set, Words clear) {
    return ((set ^ clear) & mask) ^ clear;
  };
  const Words codes =
      index < 3
          ? vector(index)
          : select(0x0F0F0F0F, select(0x03030303, vector(0) >> 6, vector(1) >> 4), vector(2) >> 2);
  if constexpr (kHasLookup64) return lookup64(load<Bytes>(kFp6Tables.whole), bits_as<Bytes>(codes));
  return lookup16(load<Bytes>(kFp6Tables.low), bits_as<Bytes>(codes & 0x0F0F0F0F)) +
         lookup16(load<Bytes>(kFp6Tables.high), bits_as<Bytes>((codes >> 2) & 0x0F0F0F0F));
}

// Of several tiles, the first keeps what it decodes and the others read that.
enum class Fp6Codes { decode, decode_and_keep, kept };

template <Fp6Codes Codes>
struct Mxfp6Format : IntegerFormat {
  using Rest = Mxfp6Format<Fp6Codes::kept>;
  static constexpr int kBlockBytes = kBlockValues * kPanelOutputs * 6 / 8;

  template <int Rows>
  TOKENMILL_INLINE static void add_block(Tile<Rows>& totals, const Panel& panel,
                                         std::byte* unpacked, size_t block, const Inputs* inputs) {
    const auto codes_at = [&](int step, int column) {
      std::byte* kept = unpacked + code_offset(block, step, column);
      if constexpr (Codes == Fp6Codes::kept) return load<Bytes>(kept);
      const Bytes codes =
          decode_fp6(panel.codes + block * kBlockBytes + step / 2 * 3 * kVectorBytes,
                     step % 2 * kColumns + column);
      if constexpr (Codes == Fp6Codes::decode_and_keep) store(kept, codes);
      return codes;
    };
    const std::byte* scales = panel.scales + block * kPanelOutputs;
    add_integers<false, sizeof(Inputs)>(
        totals, codes_at, PowerOfTwoScales{load_u8(scales) - 127, load_u8(scales + kLanes) - 127},
        inputs);
  }
};

// Where a row's sums start. For a row that integers cannot hold, prepare makes that NaN.
template <class Inputs>
TOKENMILL_INLINE Floats starting_total(const Inputs& first_block) {
  if constexpr (std::is_same_v<Inputs, Int8Inputs>) return splat(first_block.scale * 0);
  return Floats{};
}

template <class Inputs>
void prepare(const InputRows& input, std::byte* to) {
  auto* prepared = reinterpret_cast<Inputs*>(to);
  const int width = input.width;
  const int rows = input.count;
  const bool is_dense = input.indices == nullptr && input.stride == static_cast<size_t>(width);
  const auto row_at = [&](int row) {
    return input.values + (input.indices != nullptr ? input.indices[row] : row) * input.stride;
  };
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
      normalized.read(first, block);
      Inputs& inputs = prepared[first / kBlockValues * rows + row];
      inputs.set(block);
      if constexpr (std::is_same_v<Inputs, Int8Inputs>) {
        if (!(inputs.scale <= Inputs::kMaxScale)) prepared[row].scale = __builtin_nanf("");
      }
    }
  }
}

// Memory to prefetch while a tile computes, a share with each block.
struct Stream {
  const std::byte* next;
  size_t bytes_per_block;
};

template <class Format, int Rows>
[[gnu::noinline]] void multiply_tile(const PanelProduct& product, int first_row, Stream stream) {
  const Panel panel = product.panel;
  std::byte* const unpacked = product.unpacked;
  const auto* inputs = reinterpret_cast<const typename Format::Inputs*>(product.inputs) +
                       static_cast<size_t>(first_row) * panel.blocks;
  for_each_in_tile<Rows>([&](int row, int column) {
    __builtin_prefetch(product.out + (first_row + row) * product.out_stride + column * kLanes, 1);
  });
  const int lines = static_cast<int>((stream.bytes_per_block + kCacheLine - 1) / kCacheLine);
  Tile<Rows> totals;
  for_each_in_tile<Rows>(
      [&](int row, int column) { totals[row][column] = starting_total(inputs[row]); });
  for (int block = 0; block < panel.blocks; ++block, inputs += Rows) {
    prefetch(stream.next, lines);
    stream.next += stream.bytes_per_block;
    Format::add_block(totals, panel, unpacked, block, inputs);
  }
  // A copy, because an array whose address is taken does not stay in registers.
  Floats finished[Rows * kColumns];
  for_each_in_tile<Rows>(
      [&](int row, int column) { finished[row * kColumns + column] = totals[row][column]; });
  write_rows(product, first_row, Rows, finished);
}

template <class Format, int MaxRows = Format::kTileRows>
void multiply_rows(const PanelProduct& product, int first_row, Stream stream) {
  with_constant_rows<MaxRows>(product.rows - first_row, [&]<int Rows>() {
    multiply_tile<Format, Rows>(product, first_row, stream);
  });
}

// `First` is the format for the first of several tiles.
template <class Format, class First = Format>
void multiply(const PanelProduct& product) {
  constexpr int kTileRows = Format::kTileRows;
  const Panel& panel = product.panel;
  if (product.lone_tile || product.rows <= kTileRows) {
    const size_t lead = panel.codes - panel.scales + kStreamLead;
    return multiply_rows<Format, Format::kLoneTileRows>(
        product, 0, {panel.scales + lead, panel.bytes / panel.blocks});
  }
  // The tiles share the fetching of the next panel, so that memory and arithmetic overlap.
  const auto stream_for = [&, block_bytes = panel.bytes / panel.blocks](int first_row) {
    const auto share = [&](int rows) { return block_bytes * rows / product.rows; };
    const size_t done = share(first_row);
    return Stream{panel.scales + panel.bytes + done * panel.blocks,
                  share(min(first_row + kTileRows, product.rows)) - done};
  };
  multiply_tile<First, kTileRows>(product, 0, stream_for(0));
  for (int row = kTileRows; row < product.rows; row += kTileRows) {
    multiply_rows<typename Format::Rest>(product, row, stream_for(row));
  }
}

template <class Format, class First = Format>
constexpr LinearKernel kKernelFor = {.tile_rows = Format::kTileRows,
                                     .lone_tile_rows = Format::kLoneTileRows,
                                     .input_block_bytes = sizeof(typename Format::Inputs),
                                     .prepare = prepare<typename Format::Inputs>,
                                     .multiply = multiply<Format, First>};

}  // namespace

LinearKernel linear_kernel(WeightFormat format, bool allow_bf16_inputs) {
  switch (format) {
    case WeightFormat::f32:
      return kKernelFor<FloatFormat<F32Weights>>;
    case WeightFormat::f16:
      return kKernelFor<FloatFormat<F16Weights>>;
    case WeightFormat::bf16:
      if constexpr (kHasBf16Dot) {
        if (allow_bf16_inputs) return kKernelFor<FloatFormat<Bf16DotWeights>>;
      }
      return kKernelFor<FloatFormat<Bf16Weights>>;
    case WeightFormat::int8:
      return kKernelFor<Int8Format>;
    case WeightFormat::mxfp6:
      return kKernelFor<Mxfp6Format<Fp6Codes::decode>, Mxfp6Format<Fp6Codes::decode_and_keep>>;
    case WeightFormat::int4:
      break;
  }
  __builtin_unreachable();
}

}  // namespace tokenmill::cpu::TOKENMILL_ISA
