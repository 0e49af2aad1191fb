#include "backend/cpu/panel_rows.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

namespace tokenmill::cpu {
namespace {

using BlockCodes = std::array<uint8_t, kBlockValues>;

constexpr int kSignBias = 128;

constexpr int packed_fp6_eighths(int code) { return kFp6Low[code & 15] + kFp6High[code >> 2]; }

constexpr auto kPackedCodeOfE2m3 = [] {
  std::array<uint8_t, 64> table{};
  for (int code = 0; code < 64; ++code) {
    while (packed_fp6_eighths(table[code]) != e2m3_eighths(code)) ++table[code];
  }
  return table;
}();

// One output's share of a panel, by byte offsets from the matrix's start.
struct Slot {
  const MatrixLayout& layout;
  int panel;
  int index;

  size_t entry(size_t list, size_t row, int entry_bytes = 1) const {
    return layout.scales_offset(panel) + list + (row * layout.slots() + index) * entry_bytes;
  }
  int inputs_in(int block) const {
    return std::min(kBlockValues, layout.inputs - block * kBlockValues);
  }

  // A block's bytes are dealt out to its steps, LaneBytes to each. Calls visit(place in the matrix,
  // place in the block).
  template <int LaneBytes, class Visit>
  void for_each_step(int block, const Visit& visit) const {
    const size_t stride = layout.slots() * LaneBytes;
    const size_t piece_bytes = layout.piece_bytes;
    const size_t strand_bytes = layout.strand_bytes;
    size_t piece = layout.codes_offset(panel, block) + index * LaneBytes;
    for (int left = layout.strands, done = 0; left > 0; --left, piece += strand_bytes) {
      for (size_t i = 0; i < piece_bytes; i += stride, done += LaneBytes) visit(piece + i, done);
    }
  }

  template <int LaneBytes>
  void scatter(const void* from, int block, std::byte* matrix) const {
    for_each_step<LaneBytes>(block, [=](size_t place, int done) {
      std::memcpy(matrix + place, static_cast<const std::byte*>(from) + done, LaneBytes);
    });
  }

  template <int LaneBytes>
  void gather(const std::byte* matrix, int block, void* to) const {
    for_each_step<LaneBytes>(block, [=](size_t place, int done) {
      std::memcpy(static_cast<std::byte*>(to) + done, matrix + place, LaneBytes);
    });
  }
};

// ---- A block's codes ----

using BlockWords = std::array<uint32_t, kBlockSteps>;

template <int Bits>
BlockWords squeeze(const BlockWords& steps) {
  BlockWords words{};
#pragma GCC unroll 8
  for (int step = 0; step < kBlockSteps; ++step) {
#pragma GCC unroll 3
    for (const BitField& field : kCodeFields<Bits>.of_step[step]) {
      words[field.word] |= (steps[step] & field.mask) << field.shift;
    }
  }
  return words;
}

template <int Bits>
BlockWords spread(const BlockWords& words) {
  BlockWords steps{};
  for (int step = 0; step < kBlockSteps; ++step) {
    for (const BitField& field : kCodeFields<Bits>.of_step[step]) {
      steps[step] |= (words[field.word] >> field.shift) & field.mask;
    }
  }
  return steps;
}

// Where the dot products take signed bytes, this makes them so, or back.
BlockWords recentered(const MatrixLayout& layout, BlockWords words) {
  for (uint32_t& word : words) word ^= (kSignBias - layout.byte_center) * 0x01010101U;
  return words;
}

void write_block(const Slot& slot, int block, const BlockCodes& codes, std::byte* matrix) {
  if (slot.layout.format.codes == PanelCodes::e4m3) return slot.scatter<1>(&codes, block, matrix);
  const auto steps = std::bit_cast<BlockWords>(codes);
  const int bits = slot.layout.code_bits;
  const BlockWords words = bits == 4   ? squeeze<4>(steps)
                           : bits == 5 ? squeeze<5>(steps)
                           : bits == 6 ? squeeze<6>(steps)
                                       : recentered(slot.layout, steps);
  slot.scatter<4>(&words, block, matrix);
}

BlockCodes read_block(const Slot& slot, int block, const std::byte* matrix) {
  BlockWords words{};
  if (slot.layout.format.codes == PanelCodes::e4m3) {
    slot.gather<1>(matrix, block, &words);
    return std::bit_cast<BlockCodes>(words);
  }
  slot.gather<4>(matrix, block, &words);
  const int bits = slot.layout.code_bits;
  return std::bit_cast<BlockCodes>(bits == 4   ? spread<4>(words)
                                   : bits == 5 ? spread<5>(words)
                                   : bits == 6 ? spread<6>(words)
                                               : recentered(slot.layout, words));
}

// ---- Scales ----

FloatType float_type_of(ScaleType type) {
  if (type == ScaleType::f16) return FloatType::f16;
  return type == ScaleType::bf16 ? FloatType::bf16 : FloatType::f32;
}

// An E8M0 scale is a float's exponent, so 2^-127 becomes 0.
void write_scales(const Slot& slot, size_t list, std::span<const float> scales, std::byte* matrix) {
  const QuantScheme& scheme = slot.layout.format.scheme;
  const int bytes = scheme.scale_bytes();
  for (size_t i = 0; i < scales.size(); ++i) {
    std::byte* to = matrix + slot.entry(list, i, bytes);
    if (scheme.scale_type == ScaleType::e8m0) {
      *to = static_cast<std::byte>(std::bit_cast<uint32_t>(scales[i]) >> 23);
    } else {
      encode_floats(float_type_of(scheme.scale_type), scales.subspan(i, 1), to);
    }
  }
}

float from_exponent(std::byte exponent) {
  return std::bit_cast<float>(std::to_integer<uint32_t>(exponent) << 23);
}

float read_scale(const Slot& slot, size_t list, int index, const std::byte* matrix) {
  const QuantScheme& scheme = slot.layout.format.scheme;
  const std::byte* from = matrix + slot.entry(list, index, scheme.scale_bytes());
  if (scheme.scale_type == ScaleType::e8m0) return from_exponent(*from);
  float scale = 0;
  decode_floats(float_type_of(scheme.scale_type), from, {&scale, 1});
  return scale;
}

template <class Entry>
void write_bytes(const Slot& slot, size_t list, const std::vector<Entry>& entries, int bias,
                 std::byte* matrix) {
  for (size_t i = 0; i < entries.size(); ++i) {
    matrix[slot.entry(list, i)] = static_cast<std::byte>(entries[i] + bias);
  }
}

GroupLine read_line(const Slot& slot, int group, const std::byte* matrix) {
  const QuantScheme& scheme = slot.layout.format.scheme;
  const ScaleLists& lists = slot.layout.format.lists;
  const auto byte_in = [&](size_t list) {
    return std::to_integer<int>(matrix[slot.entry(list, group)]);
  };
  const auto product = [&](size_t tops, size_t subs) {
    if (scheme.super_group == 0) return read_scale(slot, tops, group, matrix);
    return read_scale(slot, tops, group * scheme.group / scheme.super_group, matrix) *
           (byte_in(subs) - kSignBias);
  };
  return {
      .scale = product(0, lists.sub_scales),
      .zero = scheme.offset == GroupOffset::zero_point ? byte_in(lists.zero_points) : scheme.zero,
      .minimum =
          scheme.offset == GroupOffset::minimum ? product(lists.minimums, lists.sub_minimums) : 0};
}

// ---- Blocks of floats and of mxfp6 ----

FloatType float_type_of(PanelCodes codes) {
  if (codes == PanelCodes::f16) return FloatType::f16;
  return codes == PanelCodes::bf16 ? FloatType::bf16 : FloatType::f32;
}

bool fits_mxfp6(const BlockValues& values) {
  constexpr float kLimit = uint64_t{1} << kMaxScaleExponent;
  int fitting = 0;
  for (const float value : values) fitting += std::abs(value) <= kLimit ? 1 : 0;
  return fitting == kBlockValues;
}

void write_mxfp6(const Slot& slot, int block, const BlockValues& values, std::byte* matrix) {
  Mxfp6Block encoded = encode_mxfp6(values);
  // Codes count eighths. Weights under 1e-16 become zero.
  const int exponent = encoded.scale - 3;
  const int least = 127 - kMaxScaleExponent;
  if (exponent < least) encoded.codes = {};
  matrix[slot.entry(0, block)] = static_cast<std::byte>(std::max(exponent, least));
  for (uint8_t& code : encoded.codes) code = kPackedCodeOfE2m3[code];
  write_block(slot, block, encoded.codes, matrix);
}

BlockValues read_values(const Slot& slot, int block, const std::byte* matrix) {
  const PanelFormat& format = slot.layout.format;
  BlockValues values{};
  if (slot.layout.has_scheme()) {
    constexpr int kHalf = kBlockValues / 2;
    const BlockCodes codes = read_block(slot, block, matrix);
    const int part = format.halves ? kHalf : kBlockValues;
    for (int first = 0; first < kBlockValues; first += part) {
      const int group = (block * kBlockValues + first) / format.scheme.group;
      decode_codes(format.scheme, read_line(slot, group, matrix),
                   std::span(codes).subspan(first, part), &values[first]);
    }
  } else if (format.codes == PanelCodes::mxfp6) {
    const float scale = from_exponent(matrix[slot.entry(0, block)]);
    std::ranges::transform(read_block(slot, block, matrix), values.begin(),
                           [&](uint8_t code) { return packed_fp6_eighths(code) * scale; });
  } else {
    std::array<std::byte, sizeof(values)> encoded;
    if (format.codes == PanelCodes::f16) {
      slot.gather<2>(matrix, block, &encoded);
    } else {
      slot.gather<4>(matrix, block, &encoded);
    }
    decode_floats(float_type_of(format.codes), encoded.data(), values);
  }
  return values;
}

}  // namespace

void write_codes(const MatrixLayout& layout, const QuantizedRow& row,
                 std::span<const int32_t> columns, PanelSlot place, std::byte* matrix) {
  const Slot slot{layout, place.panel, place.index};
  const ScaleLists& lists = layout.format.lists;
  write_scales(slot, 0, row.scales, matrix);
  write_scales(slot, lists.minimums, row.minimums, matrix);
  write_bytes(slot, lists.zero_points, row.zero_points, 0, matrix);
  write_bytes(slot, lists.sub_scales, row.sub_scales, kSignBias, matrix);
  write_bytes(slot, lists.sub_minimums, row.sub_minimums, kSignBias, matrix);
  for (int block = 0; block < layout.blocks; ++block) {
    const int first = block * kBlockValues;
    BlockCodes codes{};
    if (columns.empty()) {
      std::copy_n(&row.codes[first], slot.inputs_in(block), codes.begin());
    } else {
      for (int i = 0; i < slot.inputs_in(block); ++i) codes[i] = row.codes[columns[first + i]];
    }
    write_block(slot, block, codes, matrix);
  }
}

bool write_floats(const MatrixLayout& layout, std::span<const float> row, PanelSlot place,
                  std::byte* matrix) {
  const Slot slot{layout, place.panel, place.index};
  const PanelCodes codes = layout.format.codes;
  for (int block = 0; block < layout.blocks; ++block) {
    BlockValues values{};
    std::copy_n(&row[block * kBlockValues], slot.inputs_in(block), values.begin());
    if (codes == PanelCodes::mxfp6) {
      if (!fits_mxfp6(values)) return false;
      write_mxfp6(slot, block, values, matrix);
      continue;
    }
    std::array<std::byte, sizeof(values)> encoded;
    encode_floats(float_type_of(codes), values, encoded.data());
    if (codes == PanelCodes::f16) {
      slot.scatter<2>(&encoded, block, matrix);
    } else {
      slot.scatter<4>(&encoded, block, matrix);
    }
  }
  return true;
}

void read_weights(const MatrixLayout& layout, const std::byte* matrix, PanelSlot place,
                  std::span<const int32_t> columns, float* to) {
  const Slot slot{layout, place.panel, place.index};
  for (int block = 0; block < layout.blocks; ++block) {
    const BlockValues values = read_values(slot, block, matrix);
    for (int i = 0, input = block * kBlockValues; i < slot.inputs_in(block); ++i, ++input) {
      to[columns.empty() ? input : columns[input]] = values[i];
    }
  }
}

}  // namespace tokenmill::cpu
