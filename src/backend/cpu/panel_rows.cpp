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

// One output's share of a panel, by byte offsets from the panel's start.
struct Slot {
  const MatrixLayout& layout;
  int index;

  size_t entry(size_t list, size_t row, int entry_bytes = 1) const {
    return list + (row * layout.slots() + index) * entry_bytes;
  }
  size_t block_start(size_t block) const {
    return layout.scale_bytes + block * layout.slots() * kBlockValues * layout.code_bits / 8;
  }
  int inputs_in(int block) const {
    return std::min(kBlockValues, layout.inputs - block * kBlockValues);
  }

  // A block's bytes are dealt out to its steps, LaneBytes to each.
  template <int LaneBytes>
  void scatter(const void* from, int block, std::byte* panel) const {
    std::byte* to = panel + entry(block_start(block), 0, LaneBytes);
    const int stride = layout.slots() * LaneBytes;
    const int steps = kBlockValues * layout.code_bits / 8 / LaneBytes;
    for (int step = 0; step < steps; ++step, to += stride) {
      std::memcpy(to, static_cast<const std::byte*>(from) + step * LaneBytes, LaneBytes);
    }
  }

  template <int LaneBytes>
  void gather(const std::byte* panel, int block, void* to) const {
    const std::byte* from = panel + entry(block_start(block), 0, LaneBytes);
    const int stride = layout.slots() * LaneBytes;
    const int steps = kBlockValues * layout.code_bits / 8 / LaneBytes;
    for (int step = 0; step < steps; ++step, from += stride) {
      std::memcpy(static_cast<std::byte*>(to) + step * LaneBytes, from, LaneBytes);
    }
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

void write_block(const Slot& slot, int block, const BlockCodes& codes, std::byte* panel) {
  if (slot.layout.format.codes == PanelCodes::e4m3) return slot.scatter<1>(&codes, block, panel);
  const auto steps = std::bit_cast<BlockWords>(codes);
  const int bits = slot.layout.code_bits;
  const BlockWords words = bits == 4   ? squeeze<4>(steps)
                           : bits == 5 ? squeeze<5>(steps)
                           : bits == 6 ? squeeze<6>(steps)
                                       : recentered(slot.layout, steps);
  slot.scatter<4>(&words, block, panel);
}

BlockCodes read_block(const Slot& slot, int block, const std::byte* panel) {
  BlockWords words{};
  if (slot.layout.format.codes == PanelCodes::e4m3) {
    slot.gather<1>(panel, block, &words);
    return std::bit_cast<BlockCodes>(words);
  }
  slot.gather<4>(panel, block, &words);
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
void write_scales(const Slot& slot, size_t list, std::span<const float> scales, std::byte* panel) {
  const QuantScheme& scheme = slot.layout.format.scheme;
  const int bytes = scheme.scale_bytes();
  for (size_t i = 0; i < scales.size(); ++i) {
    std::byte* to = panel + slot.entry(list, i, bytes);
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

float read_scale(const Slot& slot, size_t list, int index, const std::byte* panel) {
  const QuantScheme& scheme = slot.layout.format.scheme;
  const std::byte* from = panel + slot.entry(list, index, scheme.scale_bytes());
  if (scheme.scale_type == ScaleType::e8m0) return from_exponent(*from);
  float scale = 0;
  decode_floats(float_type_of(scheme.scale_type), from, {&scale, 1});
  return scale;
}

template <class Entry>
void write_bytes(const Slot& slot, size_t list, const std::vector<Entry>& entries, int bias,
                 std::byte* panel) {
  for (size_t i = 0; i < entries.size(); ++i) {
    panel[slot.entry(list, i)] = static_cast<std::byte>(entries[i] + bias);
  }
}

GroupLine read_line(const Slot& slot, int group, const std::byte* panel) {
  const QuantScheme& scheme = slot.layout.format.scheme;
  const ScaleLists& lists = slot.layout.format.lists;
  const auto byte_in = [&](size_t list) { return std::to_integer<int>(panel[slot.entry(list, group)]); };
  const auto product = [&](size_t tops, size_t subs) {
    if (scheme.super_group == 0) return read_scale(slot, tops, group, panel);
    return read_scale(slot, tops, group * scheme.group / scheme.super_group, panel) *
           (byte_in(subs) - kSignBias);
  };
  return {.scale = product(0, lists.sub_scales),
          .zero = scheme.offset == GroupOffset::zero_point ? byte_in(lists.zero_points) : scheme.zero,
          .minimum = scheme.offset == GroupOffset::minimum
                         ? product(lists.minimums, lists.sub_minimums)
                         : 0};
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

void write_mxfp6(const Slot& slot, int block, const BlockValues& values, std::byte* panel) {
  Mxfp6Block encoded = encode_mxfp6(values);
  // Codes count eighths. Weights under 1e-16 become zero.
  const int exponent = encoded.scale - 3;
  const int least = 127 - kMaxScaleExponent;
  if (exponent < least) encoded.codes = {};
  panel[slot.entry(0, block)] = static_cast<std::byte>(std::max(exponent, least));
  for (uint8_t& code : encoded.codes) code = kPackedCodeOfE2m3[code];
  write_block(slot, block, encoded.codes, panel);
}

BlockValues read_values(const Slot& slot, int block, const std::byte* panel) {
  const PanelFormat& format = slot.layout.format;
  BlockValues values{};
  if (slot.layout.has_scheme()) {
    constexpr int kHalf = kBlockValues / 2;
    const BlockCodes codes = read_block(slot, block, panel);
    const int part = format.halves ? kHalf : kBlockValues;
    for (int first = 0; first < kBlockValues; first += part) {
      const int group = (block * kBlockValues + first) / format.scheme.group;
      decode_codes(format.scheme, read_line(slot, group, panel),
                   std::span(codes).subspan(first, part), &values[first]);
    }
  } else if (format.codes == PanelCodes::mxfp6) {
    const float scale = from_exponent(panel[slot.entry(0, block)]);
    std::ranges::transform(read_block(slot, block, panel), values.begin(),
                           [&](uint8_t code) { return packed_fp6_eighths(code) * scale; });
  } else {
    std::array<std::byte, sizeof(values)> encoded;
    if (format.codes == PanelCodes::f16) {
      slot.gather<2>(panel, block, &encoded);
    } else {
      slot.gather<4>(panel, block, &encoded);
    }
    decode_floats(float_type_of(format.codes), encoded.data(), values);
  }
  return values;
}

}  // namespace

void write_codes(const MatrixLayout& layout, const QuantizedRow& row,
                 std::span<const int32_t> columns, int slot_index, std::byte* panel) {
  const Slot slot{layout, slot_index};
  const ScaleLists& lists = layout.format.lists;
  write_scales(slot, 0, row.scales, panel);
  write_scales(slot, lists.minimums, row.minimums, panel);
  write_bytes(slot, lists.zero_points, row.zero_points, 0, panel);
  write_bytes(slot, lists.sub_scales, row.sub_scales, kSignBias, panel);
  write_bytes(slot, lists.sub_minimums, row.sub_minimums, kSignBias, panel);
  for (int block = 0; block < layout.blocks; ++block) {
    const int first = block * kBlockValues;
    BlockCodes codes{};
    if (columns.empty()) {
      std::copy_n(&row.codes[first], slot.inputs_in(block), codes.begin());
    } else {
      for (int i = 0; i < slot.inputs_in(block); ++i) codes[i] = row.codes[columns[first + i]];
    }
    write_block(slot, block, codes, panel);
  }
}

bool write_floats(const MatrixLayout& layout, std::span<const float> row, int slot_index,
                  std::byte* panel) {
  const Slot slot{layout, slot_index};
  const PanelCodes codes = layout.format.codes;
  for (int block = 0; block < layout.blocks; ++block) {
    BlockValues values{};
    std::copy_n(&row[block * kBlockValues], slot.inputs_in(block), values.begin());
    if (codes == PanelCodes::mxfp6) {
      if (!fits_mxfp6(values)) return false;
      write_mxfp6(slot, block, values, panel);
      continue;
    }
    std::array<std::byte, sizeof(values)> encoded;
    encode_floats(float_type_of(codes), values, encoded.data());
    if (codes == PanelCodes::f16) {
      slot.scatter<2>(&encoded, block, panel);
    } else {
      slot.scatter<4>(&encoded, block, panel);
    }
  }
  return true;
}

void read_weights(const MatrixLayout& layout, const std::byte* panel, int slot_index,
                  std::span<const int32_t> columns, float* to) {
  const Slot slot{layout, slot_index};
  for (int block = 0; block < layout.blocks; ++block) {
    const BlockValues values = read_values(slot, block, panel);
    for (int i = 0, place = block * kBlockValues; i < slot.inputs_in(block); ++i, ++place) {
      to[columns.empty() ? place : columns[place]] = values[i];
    }
  }
}

}  // namespace tokenmill::cpu
