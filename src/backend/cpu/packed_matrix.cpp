#include "backend/cpu/packed_matrix.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/rounding.h"

namespace tokenmill::cpu {
namespace {

constexpr int kStepsPerBlock = kBlockValues / 4;

constexpr int packed_fp6_eighths(int code) { return kFp6Low[code & 15] + kFp6High[code >> 2]; }

constexpr auto kPackedCodeOfE2m3 = [] {
  std::array<uint8_t, 64> table{};
  for (int code = 0; code < 64; ++code) {
    while (packed_fp6_eighths(table[code]) != e2m3_eighths(code)) ++table[code];
  }
  return table;
}();

struct FormatSizes {
  int code_bits;
  int scale_bytes;
};

FormatSizes sizes_of(WeightFormat format) {
  switch (format) {
    case WeightFormat::f32:
      return {32, 0};
    case WeightFormat::int8:
      return {8, 2};
    case WeightFormat::mxfp6:
      return {6, 1};
    default:
      return {16, 0};
  }
}

FloatType float_type_of(WeightFormat format) {
  if (format == WeightFormat::f16) return FloatType::f16;
  return format == WeightFormat::bf16 ? FloatType::bf16 : FloatType::f32;
}

// One output's share of one block of a panel, by byte offsets from the panel's start.
class Cell {
 public:
  Cell(const MatrixLayout& layout, int slot, int block)
      : slots_(2 * layout.lanes),
        slot_(slot),
        sizes_(sizes_of(layout.format)),
        scale_((static_cast<size_t>(block) * slots_ + slot) * sizes_.scale_bytes),
        codes_(layout.scale_bytes +
               static_cast<size_t>(block) * slots_ * kBlockValues * sizes_.code_bits / 8) {}

  size_t scale() const { return scale_; }
  size_t lane(int step, int lane_bytes) const {
    return codes_ + static_cast<size_t>(step * slots_ + slot_) * lane_bytes;
  }

  // Two steps of mxfp6 make four vectors, stored in three: the last in the others' top bits.
  bool fp6_in_top_bits(int step) const { return step % 2 == 1 && slot_ >= slots_ / 2; }
  size_t fp6_lane(int step) const { return fp6_pair(step) + (step % 2 * slots_ + slot_) * 4; }
  size_t fp6_top_bits_lane(int step, int third) const {
    return fp6_pair(step) + (third * slots_ / 2 + slot_ - slots_ / 2) * 4;
  }

 private:
  size_t fp6_pair(int step) const { return codes_ + static_cast<size_t>(step / 2) * slots_ * 6; }

  int slots_;
  int slot_;
  FormatSizes sizes_;
  size_t scale_;
  size_t codes_;
};

uint32_t word_at(const void* from) {
  uint32_t word = 0;
  std::memcpy(&word, from, sizeof(word));
  return word;
}

void set_bits(std::byte* to, uint32_t bits) {
  bits |= word_at(to);
  std::memcpy(to, &bits, sizeof(bits));
}

template <int LaneBytes>
void scatter(const std::byte* from, int bytes, const Cell& cell, std::byte* panel) {
  for (int step = 0; step < bytes / LaneBytes; ++step) {
    std::memcpy(panel + cell.lane(step, LaneBytes), from + step * LaneBytes, LaneBytes);
  }
}

template <int LaneBytes>
void gather(const std::byte* panel, const Cell& cell, int bytes, std::byte* to) {
  for (int step = 0; step < bytes / LaneBytes; ++step) {
    std::memcpy(to + step * LaneBytes, panel + cell.lane(step, LaneBytes), LaneBytes);
  }
}

void write_mxfp6(const BlockValues& values, const Cell& cell, std::byte* panel) {
  Mxfp6Block block = encode_mxfp6(values);
  // Codes count eighths. Weights under 1e-16 become zero; pack_row lets no huge ones through.
  const int exponent = block.scale - 3;
  const int least = 127 - kMaxScaleExponent;
  if (exponent < least) block.codes = {};
  panel[cell.scale()] = static_cast<std::byte>(std::max(exponent, least));
  for (int step = 0; step < kStepsPerBlock; ++step) {
    const uint8_t* codes = &block.codes[4 * step];
    const uint32_t word = kPackedCodeOfE2m3[codes[0]] | kPackedCodeOfE2m3[codes[1]] << 8 |
                          kPackedCodeOfE2m3[codes[2]] << 16 | kPackedCodeOfE2m3[codes[3]] << 24;
    if (!cell.fp6_in_top_bits(step)) {
      set_bits(panel + cell.fp6_lane(step), word);
      continue;
    }
    for (int third = 0; third < 3; ++third) {
      set_bits(panel + cell.fp6_top_bits_lane(step, third), (word << (6 - 2 * third)) & 0xC0C0C0C0);
    }
  }
}

BlockValues read_mxfp6(const std::byte* panel, const Cell& cell) {
  const auto scale = std::bit_cast<float>(std::to_integer<uint32_t>(panel[cell.scale()]) << 23);
  BlockValues values;
  for (int step = 0; step < kStepsPerBlock; ++step) {
    uint32_t word = 0;
    if (cell.fp6_in_top_bits(step)) {
      for (int third = 0; third < 3; ++third) {
        word |=
            (word_at(panel + cell.fp6_top_bits_lane(step, third)) & 0xC0C0C0C0) >> (6 - 2 * third);
      }
    } else {
      word = word_at(panel + cell.fp6_lane(step));
    }
    for (int i = 0; i < 4; ++i) {
      values[4 * step + i] = packed_fp6_eighths((word >> (8 * i)) & 63) * scale;
    }
  }
  return values;
}

void write_block(const MatrixLayout& layout, const BlockValues& values, const Cell& cell,
                 std::byte* panel) {
  if (layout.format == WeightFormat::mxfp6) return write_mxfp6(values, cell, panel);
  if (layout.format == WeightFormat::int8) {
    Int8Block block = encode_int8(values);
    for (int8_t& code : block.codes) code = static_cast<int8_t>(code + layout.int8_offset);
    std::memcpy(panel + cell.scale(), &block.scale, sizeof(block.scale));
    return scatter<4>(reinterpret_cast<std::byte*>(block.codes.data()), kBlockValues, cell, panel);
  }
  const FloatType type = float_type_of(layout.format);
  std::array<std::byte, sizeof(values)> encoded;
  encode_floats(type, values, encoded.data());
  (type == FloatType::f16 ? scatter<2> : scatter<4>)(encoded.data(), kBlockValues * size_of(type),
                                                     cell, panel);
}

BlockValues read_block(const MatrixLayout& layout, const std::byte* panel, const Cell& cell) {
  if (layout.format == WeightFormat::mxfp6) return read_mxfp6(panel, cell);
  if (layout.format == WeightFormat::int8) {
    Int8Block block;
    std::memcpy(&block.scale, panel + cell.scale(), sizeof(block.scale));
    gather<4>(panel, cell, kBlockValues, reinterpret_cast<std::byte*>(block.codes.data()));
    for (int8_t& code : block.codes) code = static_cast<int8_t>(code - layout.int8_offset);
    return decode(block);
  }
  const FloatType type = float_type_of(layout.format);
  BlockValues values;
  std::array<std::byte, sizeof(values)> encoded;
  (type == FloatType::f16 ? gather<2> : gather<4>)(panel, cell, kBlockValues * size_of(type),
                                                   encoded.data());
  decode_floats(type, encoded.data(), values);
  return values;
}

bool fits_mxfp6(const BlockValues& values) {
  constexpr float kLimit = uint64_t{1} << kMaxScaleExponent;
  int fitting = 0;
  for (const float value : values) fitting += std::abs(value) <= kLimit ? 1 : 0;
  return fitting == kBlockValues;
}

// Returns whether the format can hold the row.
bool pack_row(const MatrixSource& source, const MatrixLayout& layout, int row, int slot,
              std::byte* panel) {
  const MatrixPart* part = source.parts.data();
  for (; row >= part->rows(); ++part) row -= part->rows();
  std::vector<float> decoded(layout.inputs);
  part->decode(row, decoded);
  for (int block = 0; block < layout.blocks; ++block) {
    const int first = block * kBlockValues;
    BlockValues values{};
    std::copy_n(&decoded[first], std::min(kBlockValues, layout.inputs - first), values.begin());
    if (layout.format == WeightFormat::mxfp6 && !fits_mxfp6(values)) return false;
    write_block(layout, values, Cell(layout, slot, block), panel);
  }
  return true;
}

}  // namespace

MatrixLayout::MatrixLayout(const MatrixSource& source, const KernelSet& kernels)
    : format(source.format),
      gated(source.gated),
      activation(source.activation),
      float_inputs(source.float_inputs),
      lanes(kernels.lanes),
      int8_offset(kernels.int8_offset),
      inputs(source.parts.at(0).columns()),
      outputs(source.stacked_outputs() / (gated ? 2 : 1)),
      blocks(divide_up(inputs, kBlockValues)),
      panels(divide_up(outputs, outputs_per_panel())) {
  const FormatSizes sizes = sizes_of(format);
  const size_t cells = static_cast<size_t>(blocks) * 2 * lanes;
  scale_bytes = round_up(cells * sizes.scale_bytes, 64);
  panel_bytes = scale_bytes + cells * kBlockValues * sizes.code_bits / 8;
}

void pack_matrix(const MatrixSource& source, const MatrixLayout& layout, std::byte* to,
                 ThreadPool& pool) {
  std::atomic<bool> fits = true;
  pool.parallel_for(layout.panels, [&](int panel, int) {
    for (int slot = 0; slot < 2 * layout.lanes; ++slot) {
      const int row = layout.source_row(panel, slot);
      std::byte* start = to + panel * layout.panel_bytes;
      if (row >= 0 && !pack_row(source, layout, row, slot, start)) fits = false;
    }
  });
  if (!fits) throw Error("cannot quantize {}: it holds NaN, infinite or huge weights", source.name);
}

PackedMatrix::PackedMatrix(const MatrixLayout& layout, const std::byte* data,
                           const std::vector<float>& bias)
    : layout_(layout), data_(data) {
  if (bias.empty()) return;
  for (int panel = 0; panel < layout.panels; ++panel) {
    for (int slot = 0; slot < 2 * layout.lanes; ++slot) {
      const int row = layout.source_row(panel, slot);
      bias_.push_back(row >= 0 ? bias[row] : 0);
    }
  }
}

void PackedMatrix::read_row(int output, float* to) const {
  const int slots = 2 * layout_.lanes;
  const std::byte* panel = data_ + output / slots * layout_.panel_bytes;
  for (int block = 0; block < layout_.blocks; ++block) {
    const int first = block * kBlockValues;
    const BlockValues values = read_block(layout_, panel, Cell(layout_, output % slots, block));
    std::copy_n(values.begin(), std::min(kBlockValues, layout_.inputs - first), to + first);
  }
}

}  // namespace tokenmill::cpu
