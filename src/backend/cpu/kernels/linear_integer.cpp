// Linear kernels for codes that decode to bytes.

#include "backend/cpu/kernels/byte_inputs.h"
#include "backend/cpu/kernels/linear_tiles.h"
#include "backend/cpu/kernels/scale_reader.h"

namespace tokenmill::cpu::TOKENMILL_ISA {
namespace {

// ---- Codes. decode() gives a step of a block as bytes, with kCenter added. ----

template <int Bits>
struct IntegerCodes {
  static constexpr int kBits = Bits;
  static constexpr int kReach = 1 << (Bits - 1);
  static constexpr int kCenter = Bits == 8 ? kByteCenter : kReach;

  TOKENMILL_INLINE static Bytes decode(const auto& block, int step, int column, CodeType) {
    Words codes = {};
    TOKENMILL_UNROLL
    for (const BitField& field : kCodeFields<Bits>.of_step[step]) {
      const auto word = load<Words>(block.at((field.word * kColumns + column) * kVectorBytes));
      codes |= (word >> field.shift) & field.mask;
    }
    return bits_as<Bytes>(codes);
  }
};

using ByteCodes = IntegerCodes<8>;

// Each repeats every 16 bytes, as lookup16 wants, or has 64 entries.
struct Tables {
  uint8_t iq4_nl[64];
  uint8_t e2m1[64];
  uint8_t fp6[64];
  uint8_t fp6_low[64];
  uint8_t fp6_high[64];
};

constexpr int kFp6Center = 64;

constexpr Tables kTables = [] {
  Tables tables{};
  for (int code = 0; code < 64; ++code) {
    tables.iq4_nl[code] = kIq4NlValues[code & 15] + kByteCenter;
    tables.e2m1[code] = kE2m1Halves[code & 15] + kByteCenter;
    tables.fp6[code] = kFp6Low[code & 15] + kFp6High[code >> 2] + kFp6Center;
    tables.fp6_low[code] = kFp6Low[code & 15];
    tables.fp6_high[code] = kFp6High[code & 15] + kFp6Center;
  }
  return tables;
}();

struct TableCodes : ByteCodes {
  static constexpr int kBits = 4;

  TOKENMILL_INLINE static Bytes decode(const auto& block, int step, int column, CodeType type) {
    return lookup16(load<Bytes>(type == CodeType::e2m1 ? kTables.e2m1 : kTables.iq4_nl),
                    IntegerCodes<4>::decode(block, step, column, type));
  }
};

struct Fp6Codes {
  static constexpr int kBits = 6;
  static constexpr int kReach = 60;
  static constexpr int kCenter = kFp6Center;

  // Three steps hold four: their own in the low six bits, and the fourth in their top bits.
  TOKENMILL_INLINE static Bytes decode(const auto& block, int step, int column, CodeType) {
    const auto word = [&](int i) {
      return load<Words>(block.at(((step / 4 * 3 + i) * kColumns + column) * kVectorBytes));
    };
    const bool is_whole = step % 4 < 3;
    if constexpr (kHasLookup64) {
      const auto select = [](uint32_t mask, Words set, Words clear) {
        return ((set ^ clear) & mask) ^ clear;
      };
      const Words codes =
          is_whole
              ? word(step % 4)
              : select(0x0F0F0F0F, select(0x03030303, word(0) >> 6, word(1) >> 4), word(2) >> 2);
      return lookup64(load<Bytes>(kTables.fp6), bits_as<Bytes>(codes));
    }
    const auto top_bits = [&](int i) {
      return ((word(i) >> 6) & 0x03030303) | ((word(i + 1) >> 4) & 0x0C0C0C0C);
    };
    const Words low = is_whole ? word(step % 4) & 0x0F0F0F0F : top_bits(0);
    const Words high = is_whole ? (word(step % 4) >> 2) & 0x0F0F0F0F : top_bits(1);
    return lookup16(load<Bytes>(kTables.fp6_low), bits_as<Bytes>(low)) +
           lookup16(load<Bytes>(kTables.fp6_high), bits_as<Bytes>(high));
  }
};

// ---- Scales. add() scales the sums of one group, which is group `index` of the panel. ----

template <bool HasOffsets, int Rows, class Block>
TOKENMILL_INLINE void add_on_lines(Tile<Rows>& totals, const Ints (&sums)[Rows][kColumns],
                                   const GroupLines (&lines)[kColumns], size_t index,
                                   const Block* inputs) {
  for_each_in_tile<Rows>([&](int row, int column) {
    Floats& total = totals[row][column];
    total =
        multiply_add(to_floats(sums[row][column]), lines[column].scale * inputs[row].scale, total);
    if constexpr (HasOffsets) {
      total = multiply_add(lines[column].offset, splat(inputs[row].sums[index % Block::kGroups]),
                           total);
    }
  });
}

struct SchemeScales {
  using Weights = TileWeights;

  template <int Rows, class Block>
  TOKENMILL_INLINE static void add(Tile<Rows>& totals, const Ints (&sums)[Rows][kColumns],
                                   const Weights& weights, size_t index, const Block* inputs) {
    const size_t first = index * kPanelOutputs;
    if (weights.expanded_offsets != nullptr) {
      const auto lines_at = [&](size_t output) {
        return GroupLines{load(weights.expanded_scales + output),
                          load(weights.expanded_offsets + output)};
      };
      return add_on_lines<true>(totals, sums, {lines_at(first), lines_at(first + kLanes)}, index,
                                inputs);
    }
    const auto scales_at = [&](size_t output) {
      return GroupLines{weights.expanded_scales != nullptr ? load(weights.expanded_scales + output)
                                                           : load_f16(weights.scales + 2 * output)};
    };
    add_on_lines<false>(totals, sums, {scales_at(first), scales_at(first + kLanes)}, index, inputs);
  }
};

// The same results with no expansion beforehand, during which memory would stand idle. Groups and
// super groups must be powers of two.
template <bool HasSuperGroups, GroupOffset Offset>
struct CompactScales {
  struct Weights : TileWeights {
    ScaleReader<HasSuperGroups, Offset> reader;
    // From `index` to its group, and to its stored scale.
    int group_shift;
    int top_shift;
  };

  template <int Rows, class Block>
  TOKENMILL_INLINE static void add(Tile<Rows>& totals, const Ints (&sums)[Rows][kColumns],
                                   const Weights& weights, size_t index, const Block* inputs) {
    const size_t group = (index >> weights.group_shift) * kPanelOutputs;
    const size_t top = HasSuperGroups ? (index >> weights.top_shift) * kPanelOutputs : group;
    const auto lines_at = [&](int output) __attribute__((always_inline)) {
      return weights.reader.group(weights.reader.top(top + output), group + output);
    };
    add_on_lines<Offset != GroupOffset::none>(totals, sums, {lines_at(0), lines_at(kLanes)}, index,
                                              inputs);
  }
};

// Adding exponents leaves the multipliers to the dot products, which gains a tenth. It turns a NaN
// into a number, though.
struct PowerOfTwoScales {
  using Weights = TileWeights;

  template <int Rows, class Block>
  TOKENMILL_INLINE static void add(Tile<Rows>& totals, const Ints (&sums)[Rows][kColumns],
                                   const TileWeights& weights, size_t index, const Block* inputs) {
    const auto exponents_at = [&](int column) {
      return bits_as<Words>(load_u8(weights.scales + index * kPanelOutputs + column * kLanes) - 127)
             << 23;
    };
    const Words exponents[kColumns] = {exponents_at(0), exponents_at(1)};
    for_each_in_tile<Rows>([&](int row, int column) {
      const Words scales = exponents[column] + bits_as<Words>(splat(inputs[row].scale));
      totals[row][column] =
          multiply_add(to_floats(sums[row][column]), bits_as<Floats>(scales), totals[row][column]);
    });
  }
};

// ---- Formats ----

// A lone tile decodes in registers. Of several, the first keeps what it decodes for the others.
template <class Codes, class Block, class BlockScales, bool Keeps = false>
struct IntegerFormat {
  using Inputs = Block;
  using Weights = typename BlockScales::Weights;
  using First = IntegerFormat<Codes, Block, BlockScales, Codes::kBits != 8>;
  using Rest = IntegerFormat<ByteCodes, Block, BlockScales>;
  static constexpr int kTileRows = kIntegerTileRows;
  static constexpr int kLoneTileRows = kRegisters == 32 ? 8 : kTileRows;
  static constexpr int kBlockWeights = kBlockValues * kPanelOutputs;
  static constexpr int kBits = Codes::kBits;
  static constexpr int kWordBytes = kColumns * kVectorBytes;

  template <int Rows>
  TOKENMILL_INLINE static void add_block(Tile<Rows>& totals, const Weights& weights,
                                         const auto& packed, size_t block, const Inputs* inputs) {
    std::byte* kept = weights.unpacked + block * kBlockWeights;
    const auto codes_at = [&](int step, int column) __attribute__((always_inline)) {
      if (const int word = step * kBits / kBlockSteps;
          column == 0 && word != (step + 1) * kBits / kBlockSteps) {
        packed.fetch_ahead(packed.at(word * kWordBytes), kWordBytes);
      }
      const Bytes codes = Codes::decode(packed, step, column, weights.code_type);
      if constexpr (Keeps) store(kept + (step * kColumns + column) * kVectorBytes, codes);
      return codes;
    };
    TOKENMILL_UNROLL
    for (int group = 0; group < Block::kGroups; ++group) {
      Ints sums[Rows][kColumns];
      multiply_group(sums, group, codes_at, inputs);
      BlockScales::add(totals, sums, weights, block * Block::kGroups + group, inputs);
    }
  }
};

// `Runs` is how many 16-bit sums a block takes, where those are used.
template <class Codes, int Runs, int Groups = 1, class BlockScales = SchemeScales>
constexpr LinearKernel kIntegerKernel =
    kKernelFor<IntegerFormat<Codes, ByteBlockOf<Runs, Groups>, BlockScales>,
               ByteInputs<ByteBlockOf<Runs, Groups>, Codes::kCenter, Codes::kReach>>;

// With more rows than this, arithmetic takes longer than memory.
constexpr int kMostCompactRows = 2;

template <class Codes, class Block, bool HasSuperGroups, GroupOffset Offset>
void multiply_compact(const PanelProduct& product) {
  if (product.rows > kMostCompactRows)
    return multiply<IntegerFormat<Codes, Block, SchemeScales>>(product);
  const QuantScheme& scheme = product.panel.format->scheme;
  const auto shift_to = [](int inputs) {
    return __builtin_ctz(inputs * Block::kGroups / kBlockValues);
  };
  multiply_lone<IntegerFormat<Codes, Block, CompactScales<HasSuperGroups, Offset>>,
                kMostCompactRows>(product, {{},
                                            ScaleReader<HasSuperGroups, Offset>(product.panel),
                                            shift_to(scheme.group),
                                            HasSuperGroups ? shift_to(scheme.super_group) : 0});
}

// The kernel for plain integer codes. It is faster for a few rows if the scheme is of this kind.
template <int Bits, int Groups, bool HasSuperGroups, GroupOffset Offset>
LinearKernel kernel_favouring(const PanelFormat& format) {
  LinearKernel kernel = kIntegerKernel<IntegerCodes<Bits>, Groups, Groups>;
  const QuantScheme& scheme = format.scheme;
  const auto has_one_bit_at_most = [](int count) { return (count & (count - 1)) == 0; };
  if (format.expands_scales && scheme.offset == Offset &&
      format.has_offsets == (Offset != GroupOffset::none) &&
      (scheme.super_group != 0) == HasSuperGroups && has_one_bit_at_most(scheme.group) &&
      has_one_bit_at_most(scheme.super_group)) {
    kernel.multiply =
        multiply_compact<IntegerCodes<Bits>, ByteBlockOf<Groups, Groups>, HasSuperGroups, Offset>;
  }
  return kernel;
}

}  // namespace

LinearKernel integer_kernel(const PanelFormat& format) {
  using enum GroupOffset;
  switch (format.codes) {
    case PanelCodes::mxfp6:
      return kIntegerKernel<Fp6Codes, 1, 1, PowerOfTwoScales>;
    case PanelCodes::uint4:
      if (format.halves) return kIntegerKernel<IntegerCodes<4>, 2, 2>;
      if (format.scheme.offset == none) return kernel_favouring<4, 1, false, none>(format);
      if (format.scheme.offset == zero_point)
        return kernel_favouring<4, 1, false, zero_point>(format);
      return kernel_favouring<4, 1, true, minimum>(format);
    case PanelCodes::nibble_table:
      return kIntegerKernel<TableCodes, 2>;
    case PanelCodes::uint5:
      return kernel_favouring<5, 1, true, minimum>(format);
    case PanelCodes::uint6:
      return kernel_favouring<6, 2, true, none>(format);
    default:
      return format.halves ? kIntegerKernel<ByteCodes, 2, 2> : kIntegerKernel<ByteCodes, 2>;
  }
}

}  // namespace tokenmill::cpu::TOKENMILL_ISA
