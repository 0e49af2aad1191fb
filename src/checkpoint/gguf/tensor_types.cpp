#include "checkpoint/gguf/tensor_types.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

namespace tokenmill::gguf {
namespace {

using Half = uint16_t;
template <size_t Count>
using Bytes = std::array<uint8_t, Count>;

// Each type of block has its fields in the file's order. unpack() stores its scales as those of
// the row's block number `index`, and returns its codes.

// Low nibbles are the first half of a run of codes, and high nibbles the second.
template <size_t Run, size_t Count>
Bytes<2 * Count> split_nibbles(const Bytes<Count>& packed) {
  Bytes<2 * Count> codes;
  for (size_t first = 0; first < Count; first += Run / 2) {
    for (size_t i = 0; i < Run / 2; ++i) {
      codes[2 * first + i] = packed[first + i] & 15;
      codes[2 * first + i + Run / 2] = packed[first + i] >> 4;
    }
  }
  return codes;
}

Bytes<32> five_bit_codes(const Bytes<16>& nibbles, const Bytes<4>& top_bits) {
  Bytes<32> codes = split_nibbles<32>(nibbles);
  for (size_t i = 0; i < codes.size(); ++i) codes[i] |= (top_bits[i / 8] >> i % 8 & 1) << 4;
  return codes;
}

// Eight 6-bit scales and minimums. The last four of each keep their top bits in the first four.
void unpack_sub_scales(const Bytes<12>& packed, size_t index, QuantizedRow& row) {
  for (size_t i = 0; i < 4; ++i) {
    const size_t group = 8 * index + i;
    row.sub_scales[group] = packed[i] & 63;
    row.sub_minimums[group] = packed[i + 4] & 63;
    row.sub_scales[group + 4] = (packed[i + 8] & 15) | (packed[i] >> 6) << 4;
    row.sub_minimums[group + 4] = packed[i + 8] >> 4 | (packed[i + 4] >> 6) << 4;
  }
}

// IQ4_NL too.
struct BlockQ40 {
  Half scale;
  Bytes<16> nibbles;

  Bytes<32> unpack(size_t index, QuantizedRow& row) const {
    row.scales[index] = f16_to_float(scale);
    return split_nibbles<32>(nibbles);
  }
};

struct BlockQ41 {
  Half scale;
  Half minimum;
  Bytes<16> nibbles;

  Bytes<32> unpack(size_t index, QuantizedRow& row) const {
    row.scales[index] = f16_to_float(scale);
    row.minimums[index] = f16_to_float(minimum);
    return split_nibbles<32>(nibbles);
  }
};

struct BlockQ50 {
  Half scale;
  Bytes<4> top_bits;
  Bytes<16> nibbles;

  Bytes<32> unpack(size_t index, QuantizedRow& row) const {
    row.scales[index] = f16_to_float(scale);
    return five_bit_codes(nibbles, top_bits);
  }
};

struct BlockQ51 {
  Half scale;
  Half minimum;
  Bytes<4> top_bits;
  Bytes<16> nibbles;

  Bytes<32> unpack(size_t index, QuantizedRow& row) const {
    row.scales[index] = f16_to_float(scale);
    row.minimums[index] = f16_to_float(minimum);
    return five_bit_codes(nibbles, top_bits);
  }
};

struct BlockQ80 {
  Half scale;
  Bytes<32> signed_codes;

  Bytes<32> unpack(size_t index, QuantizedRow& row) const {
    row.scales[index] = f16_to_float(scale);
    Bytes<32> codes = signed_codes;
    for (uint8_t& code : codes) code ^= 0x80;
    return codes;
  }
};

struct BlockQ4K {
  Half scale;
  Half negated_minimum;
  Bytes<12> sub_scales;
  Bytes<128> nibbles;

  Bytes<256> unpack(size_t index, QuantizedRow& row) const {
    row.scales[index] = f16_to_float(scale);
    row.minimums[index] = -f16_to_float(negated_minimum);
    unpack_sub_scales(sub_scales, index, row);
    return split_nibbles<64>(nibbles);
  }
};

struct BlockQ5K {
  Half scale;
  Half negated_minimum;
  Bytes<12> sub_scales;
  Bytes<32> top_bits;  // One for each group.
  Bytes<128> nibbles;

  Bytes<256> unpack(size_t index, QuantizedRow& row) const {
    row.scales[index] = f16_to_float(scale);
    row.minimums[index] = -f16_to_float(negated_minimum);
    unpack_sub_scales(sub_scales, index, row);
    Bytes<256> codes = split_nibbles<64>(nibbles);
    for (size_t group = 0; group < 8; ++group) {
      for (size_t i = 0; i < 32; ++i) codes[32 * group + i] |= (top_bits[i] >> group & 1) << 4;
    }
    return codes;
  }
};

struct BlockQ6K {
  Bytes<128> nibbles;
  Bytes<64> top_bits;  // Each byte has two for each of four runs of 32 codes.
  std::array<int8_t, 16> sub_scales;
  Half scale;

  Bytes<256> unpack(size_t index, QuantizedRow& row) const {
    row.scales[index] = f16_to_float(scale);
    std::ranges::copy(sub_scales, &row.sub_scales[16 * index]);
    Bytes<256> codes = split_nibbles<128>(nibbles);
    for (size_t run = 0; run < 8; ++run) {
      for (size_t i = 0; i < 32; ++i) {
        codes[32 * run + i] |= (top_bits[run / 4 * 32 + i] >> (run % 4 * 2) & 3) << 4;
      }
    }
    return codes;
  }
};

template <class Block>
constexpr size_t kValuesOf = sizeof(std::declval<Block>().unpack(0, std::declval<QuantizedRow&>()));

template <class Block>
void unpack_row(const std::byte* from, QuantizedRow& to) {
  for (size_t index = 0; index < to.codes.size() / kValuesOf<Block>; ++index) {
    Block block;
    std::memcpy(&block, from + index * sizeof(Block), sizeof(Block));
    std::ranges::copy(block.unpack(index, to), &to.codes[index * kValuesOf<Block>]);
  }
}

constexpr TensorType floats(uint32_t id, std::string_view name, FloatType type) {
  return {id, name, 1, size_of(type), type, {}, nullptr};
}

template <class Block>
constexpr TensorType blocks(uint32_t id, std::string_view name, QuantScheme scheme) {
  scheme.scale_type = ScaleType::f16;
  return {id, name, kValuesOf<Block>, sizeof(Block), std::nullopt, scheme, unpack_row<Block>};
}

constexpr GroupOffset kMinimum = GroupOffset::minimum;

constexpr std::array kTypes = {
    floats(0, "F32", FloatType::f32),
    floats(1, "F16", FloatType::f16),
    floats(30, "BF16", FloatType::bf16),
    blocks<BlockQ80>(8, "Q8_0", {.bits = 8, .zero = 128}),
    blocks<BlockQ40>(2, "Q4_0", {.bits = 4, .zero = 8}),
    blocks<BlockQ41>(3, "Q4_1", {.bits = 4, .offset = kMinimum}),
    blocks<BlockQ50>(6, "Q5_0", {.bits = 5, .zero = 16}),
    blocks<BlockQ51>(7, "Q5_1", {.bits = 5, .offset = kMinimum}),
    blocks<BlockQ4K>(12, "Q4_K", {.bits = 4, .super_group = 256, .offset = kMinimum}),
    blocks<BlockQ5K>(13, "Q5_K", {.bits = 5, .super_group = 256, .offset = kMinimum}),
    blocks<BlockQ6K>(14, "Q6_K", {.bits = 6, .zero = 32, .group = 16, .super_group = 256}),
    blocks<BlockQ40>(20, "IQ4_NL", {.codes = CodeType::iq4_nl, .bits = 4}),
};

constexpr std::pair<uint32_t, std::string_view> kOtherNames[] = {
    {9, "Q8_1"},    {10, "Q2_K"},    {11, "Q3_K"},     {15, "Q8_K"},     {16, "IQ2_XXS"},
    {17, "IQ2_XS"}, {18, "IQ3_XXS"}, {19, "IQ1_S"},    {21, "IQ3_S"},    {22, "IQ2_S"},
    {23, "IQ4_XS"}, {24, "I8"},      {25, "I16"},      {26, "I32"},      {27, "I64"},
    {28, "F64"},    {29, "IQ1_M"},   {31, "Q4_0_4_4"}, {32, "Q4_0_4_8"}, {33, "Q4_0_8_8"},
    {34, "TQ1_0"},  {35, "TQ2_0"},   {39, "MXFP4"},    {40, "NVFP4"},    {41, "Q1_0"},
    {42, "Q2_0"}};

}  // namespace

const TensorType* find_type(uint32_t id) {
  const auto found = std::ranges::find(kTypes, id, &TensorType::id);
  return found == kTypes.end() ? nullptr : &*found;
}

const TensorType* find_type(std::string_view name) {
  const auto found = std::ranges::find(kTypes, name, &TensorType::name);
  return found == kTypes.end() ? nullptr : &*found;
}

std::string describe_unsupported(uint32_t id) {
  std::string name = fmt::format("of the unknown type {}", id);
  for (const auto& [other_id, other_name] : kOtherNames) {
    if (other_id == id) name = other_name;
  }
  std::vector<std::string_view> known(kTypes.size());
  std::ranges::transform(kTypes, known.begin(), &TensorType::name);
  return fmt::format("is {}, which is not supported (these are: {}); use a file such as Q4_K_M",
                     name, fmt::join(known, ", "));
}

}  // namespace tokenmill::gguf
