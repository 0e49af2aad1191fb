#include "quant/block_formats.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "quant/int4.h"

namespace tokenmill {
namespace {

using Values = std::span<const float, kBlockValues>;

constexpr uint8_t kNanScale = 255;
constexpr uint16_t kF16Infinity = 0x7C00;
constexpr uint16_t kF16Nan = 0x7E00;

// As bits, which order like the magnitudes and put NaN on top.
int32_t largest_magnitude_bits(Values values) {
  int32_t largest = 0;
  for (const float value : values) {
    largest = std::max(largest, std::bit_cast<int32_t>(value) & 0x7FFFFFFF);
  }
  return largest;
}

uint8_t shared_scale(Values values, int element_max_exponent) {
  const int exponent = largest_magnitude_bits(values) >> 23;
  return exponent == kNanScale ? kNanScale : std::max(exponent - element_max_exponent, 0);
}

// For magnitudes below 2^22: the sum's last place is 1, so adding rounds to nearest even.
int nearest(float value) {
  constexpr float kShift = 0x1.8p23F;
  return std::bit_cast<int32_t>(value + kShift) - std::bit_cast<int32_t>(kShift);
}

template <class Encode>
void round_blocks(std::span<float> row, Encode encode) {
  for (size_t first = 0; first < row.size(); first += kBlockValues) {
    const size_t count = std::min<size_t>(kBlockValues, row.size() - first);
    BlockValues block{};
    std::copy_n(&row[first], count, block.begin());
    std::copy_n(decode(encode(block)).begin(), count, &row[first]);
  }
}

}  // namespace

float e8m0_to_float(uint8_t scale) {
  if (scale == kNanScale) return std::numeric_limits<float>::quiet_NaN();
  return scale == 0 ? 0x1p-127F : std::bit_cast<float>(uint32_t{scale} << 23);
}

Int8Block encode_int8(Values values) {
  const float exact_scale = std::bit_cast<float>(largest_magnitude_bits(values)) / 127;
  Int8Block block{.scale = float_to_f16(exact_scale)};
  if (f16_to_float(block.scale) < exact_scale) ++block.scale;
  if (block.scale >= kF16Infinity) return {.scale = kF16Nan};
  if (block.scale == 0) return block;
  const float inverse = 1 / f16_to_float(block.scale);
  for (int i = 0; i < kBlockValues; ++i) block.codes[i] = nearest(values[i] * inverse);
  return block;
}

Mxfp6Block encode_mxfp6(Values values) {
  Mxfp6Block block{.scale = shared_scale(values, 2)};
  if (block.scale == kNanScale) return block;
  const float inverse = e8m0_to_float(254 - block.scale);
  for (int i = 0; i < kBlockValues; ++i) {
    // The code is a concave, piecewise linear function of the magnitude: the least of its pieces.
    const float magnitude = std::fabs(values[i]) * inverse;
    const auto fine = static_cast<int16_t>(nearest(magnitude * 8));
    const auto medium = static_cast<int16_t>(nearest(magnitude * 4) + 8);
    const auto coarse = static_cast<int16_t>(nearest(magnitude * 2) + 16);
    const int16_t code = std::min(std::min(fine, medium), std::min<int16_t>(coarse, 31));
    block.codes[i] = code | ((std::bit_cast<uint32_t>(values[i]) >> 26) & 0x20);
  }
  return block;
}

Mxint8Block encode_mxint8(Values values) {
  Mxint8Block block{.scale = shared_scale(values, 0)};
  if (block.scale == kNanScale) return block;
  const float inverse = e8m0_to_float(254 - block.scale);
  for (int i = 0; i < kBlockValues; ++i) {
    block.codes[i] = std::clamp(nearest(values[i] * inverse * 64), -127, 127);
  }
  return block;
}

BlockValues decode(const Int8Block& block) {
  BlockValues values;
  const float scale = f16_to_float(block.scale);
  for (int i = 0; i < kBlockValues; ++i) values[i] = block.codes[i] * scale;
  return values;
}

BlockValues decode(const Mxfp6Block& block) {
  BlockValues values;
  const float scale = e8m0_to_float(block.scale);
  for (int i = 0; i < kBlockValues; ++i) values[i] = e2m3_eighths(block.codes[i]) / 8.0F * scale;
  return values;
}

BlockValues decode(const Mxint8Block& block) {
  BlockValues values;
  const float scale = e8m0_to_float(block.scale);
  for (int i = 0; i < kBlockValues; ++i) values[i] = block.codes[i] / 64.0F * scale;
  return values;
}

void round_to(WeightFormat format, std::span<float> row) {
  switch (format) {
    case WeightFormat::f32:
      return;
    case WeightFormat::f16:
      for (float& value : row) value = f16_to_float(float_to_f16(value));
      return;
    case WeightFormat::bf16:
      for (float& value : row) value = bf16_to_float(float_to_bf16(value));
      return;
    case WeightFormat::int8:
      return round_blocks(row, encode_int8);
    case WeightFormat::mxfp6:
      return round_blocks(row, encode_mxfp6);
    case WeightFormat::int4: {
      QuantizedRow encoded(kInt4Scheme, static_cast<int>(row.size()));
      encode_int4(row, encoded);
      return decode_row(kInt4Scheme, encoded, {}, row);
    }
  }
}

void round_to(KvFormat format, std::span<float> row) {
  switch (format) {
    case KvFormat::f32:
      return;
    case KvFormat::f16:
      return round_to(WeightFormat::f16, row);
    case KvFormat::bf16:
      return round_to(WeightFormat::bf16, row);
    case KvFormat::mxint8:
      return round_blocks(row, encode_mxint8);
  }
}

}  // namespace tokenmill
