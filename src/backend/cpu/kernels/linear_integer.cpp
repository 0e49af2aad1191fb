// Linear kernels for codes that decode to bytes.

#include "backend/cpu/kernels/byte_inputs.h"
#include "backend/cpu/kernels/linear_tiles.h"

namespace tokenmill::cpu::TOKENMILL_ISA {
namespace {

// ---- Codes. decode() gives a step of a block as bytes, with kCenter added. ----

template <int Bits>
struct IntegerCodes {
  static constexpr int kBits = Bits;
  static constexpr int kReach = 1 << (Bits - 1);
  static constexpr int kCenter = Bits == 8 ? kByteCenter : kReach;

  TOKENMILL_INLINE static Bytes decode(const std::byte* block, int step, int column, CodeType) {
    Words codes = {};
    TOKENMILL_UNROLL
    for (const BitField& field : kCodeFields<Bits>.of_step[step]) {
      const auto word = load<Words>(block + (field.word * kColumns + column) * kVectorBytes);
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

  TOKENMILL_INLINE static Bytes decode(const std::byte* block, int step, int column,
                                       CodeType type) {
    return lookup16(load<Bytes>(type == CodeType::e2m1 ? kTables.e2m1 : kTables.iq4_nl),
                    IntegerCodes<4>::decode(block, step, column, type));
  }
};

struct Fp6Codes {
  static constexpr int kBits = 6;
  static constexpr int kReach = 60;
  static constexpr int kCenter = kFp6Center;

  // Three steps hold four: their own in the low six bits, and the fourth in their top bits.
  TOKENMILL_INLINE static Bytes decode(const std::byte* block, int step, int column, CodeType) {
    const auto word = [&](int i) {
      return load<Words>(block + ((step / 4 * 3 + i) * kColumns + column) * kVectorBytes);
    };
    const bool is_whole = step % 4 < 3;
    if constexpr (kHasLookup64) {
      const auto select = [](uint32_t mask, Words set, Words clear) {
        return ((set ^ clear) & mask) ^ clear;
      };
      const Words codes =
          is_whole ? word(step % 4)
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

struct SchemeScales {
  template <int Rows, class Block>
  TOKENMILL_INLINE static void add(Tile<Rows>& totals, const Ints (&sums)[Rows][kColumns],
                                   const TileWeights& weights, size_t index, const Block* inputs) {
    const size_t first = index * kPanelOutputs;
    const auto add_sum = [&](int row, int column, Floats scales) {
      totals[row][column] = multiply_add(to_floats(sums[row][column]), scales * inputs[row].scale,
                                         totals[row][column]);
    };
    if (weights.expanded_offsets != nullptr) {
      return for_each_in_tile<Rows>([&](int row, int column) {
        add_sum(row, column, load(weights.expanded_scales + first + column * kLanes));
        totals[row][column] =
            multiply_add(load(weights.expanded_offsets + first + column * kLanes),
                         splat(inputs[row].sums[index % Block::kGroups]), totals[row][column]);
      });
    }
    const auto scales_at = [&](size_t output) {
      return weights.expanded_scales != nullptr ? load(weights.expanded_scales + output)
                                                : load_f16(weights.scales + 2 * output);
    };
    const Floats scales[kColumns] = {scales_at(first), scales_at(first + kLanes)};
    for_each_in_tile<Rows>([&](int row, int column) { add_sum(row, column, scales[column]); });
  }
};

// Adding exponents leaves the multipliers to the dot products, which gains a tenth. It turns a NaN
// into a number, though.
struct PowerOfTwoScales {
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
  using First = IntegerFormat<Codes, Block, BlockScales, Codes::kBits != 8>;
  using Rest = IntegerFormat<ByteCodes, Block, BlockScales>;
  static constexpr int kTileRows = kIntegerTileRows;
  static constexpr int kLoneTileRows = kRegisters == 32 ? 8 : kTileRows;
  static constexpr int kBlockWeights = kBlockValues * kPanelOutputs;

  template <int Rows>
  TOKENMILL_INLINE static void add_block(Tile<Rows>& totals, const TileWeights& weights,
                                         size_t block, const Inputs* inputs) {
    const std::byte* packed = weights.codes + block * (kBlockWeights * Codes::kBits / 8);
    std::byte* kept = weights.unpacked + block * kBlockWeights;
    const auto codes_at = [&](int step, int column) __attribute__((always_inline)) {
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

}  // namespace

LinearKernel integer_kernel(const PanelFormat& format) {
  switch (format.codes) {
    case PanelCodes::mxfp6:
      return kIntegerKernel<Fp6Codes, 1, 1, PowerOfTwoScales>;
    case PanelCodes::uint4:
      return format.halves ? kIntegerKernel<IntegerCodes<4>, 2, 2>
                           : kIntegerKernel<IntegerCodes<4>, 1>;
    case PanelCodes::nibble_table:
      return kIntegerKernel<TableCodes, 2>;
    case PanelCodes::uint5:
      return kIntegerKernel<IntegerCodes<5>, 1>;
    case PanelCodes::uint6:
      return kIntegerKernel<IntegerCodes<6>, 2, 2>;
    default:
      return format.halves ? kIntegerKernel<ByteCodes, 2, 2> : kIntegerKernel<ByteCodes, 2>;
  }
}

}  // namespace tokenmill::cpu::TOKENMILL_ISA
