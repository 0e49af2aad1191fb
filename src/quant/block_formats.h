#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "quant/formats.h"

// Formats in which 32 values share a scale. Ties round to even. One NaN or infinity makes its
// whole block NaN.
namespace tokenmill {

inline constexpr int kBlockValues = 32;
using BlockValues = std::array<float, kBlockValues>;

// value = code * scale. The scale is a float16, rounded up so that nothing is clipped.
struct Int8Block {
  uint16_t scale = 0;
  std::array<int8_t, kBlockValues> codes{};
};

// OCP Microscaling with E2M3 elements: value = e2m3(code) * 2^(scale - 127).
struct Mxfp6Block {
  uint8_t scale = 0;
  std::array<uint8_t, kBlockValues> codes{};
};

// OCP Microscaling with INT8 elements: value = code / 64 * 2^(scale - 127).
struct Mxint8Block {
  uint8_t scale = 0;
  std::array<int8_t, kBlockValues> codes{};
};

Int8Block encode_int8(std::span<const float, kBlockValues> values);
Mxfp6Block encode_mxfp6(std::span<const float, kBlockValues> values);
Mxint8Block encode_mxint8(std::span<const float, kBlockValues> values);

BlockValues decode(const Int8Block& block);
BlockValues decode(const Mxfp6Block& block);
BlockValues decode(const Mxint8Block& block);

// Eight times an E2M3 value: an integer within ±60.
constexpr int e2m3_eighths(int code) {
  const int exponent = (code >> 3) & 3;
  const int magnitude = exponent == 0 ? code & 7 : (8 + (code & 7)) << (exponent - 1);
  return (code & 0x20) != 0 ? -magnitude : magnitude;
}

// 2^(scale - 127), or NaN for 255.
float e8m0_to_float(uint8_t scale);

// Replaces a row with the values that the format would hold. A short last block is zero-padded.
void round_to(WeightFormat format, std::span<float> row);
void round_to(KvFormat format, std::span<float> row);

}  // namespace tokenmill
