#include "quant/float_types.h"

#include <bit>
#include <cstring>

namespace tokenmill {
namespace {

constexpr uint32_t kMagnitude = 0x7FFFFFFF;
constexpr uint32_t kInfinity = 0x7F800000;
// Moves an exponent between float32's bias and float16's.
constexpr uint32_t kRebias = (127 - 15) << 23;

template <float (*widen)(uint16_t)>
void widen_all(const std::byte* from, std::span<float> to) {
  for (size_t i = 0; i < to.size(); ++i) {
    uint16_t bits = 0;
    std::memcpy(&bits, from + 2 * i, 2);
    to[i] = widen(bits);
  }
}

template <uint16_t (*narrow)(float)>
void narrow_all(std::span<const float> from, std::byte* to) {
  for (size_t i = 0; i < from.size(); ++i) {
    const uint16_t bits = narrow(from[i]);
    std::memcpy(to + 2 * i, &bits, 2);
  }
}

// Drops `dropped` low bits, to nearest, ties to even.
uint32_t round_off(uint32_t bits, int dropped) {
  return (bits + (1U << (dropped - 1)) - 1 + ((bits >> dropped) & 1)) >> dropped;
}

}  // namespace

uint16_t float_to_f16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & kMagnitude;
  uint32_t result = round_off(magnitude - kRebias, 13);
  if (magnitude < std::bit_cast<uint32_t>(0x1p-14F)) {
    // The last place of 0.5 is the subnormal step, so this sum does the rounding.
    result = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0xFFFF;
  }
  if (magnitude >= std::bit_cast<uint32_t>(65536.0F)) result = 0x7C00;
  if (magnitude > kInfinity) result = 0x7E00;
  return ((bits >> 16) & 0x8000) | result;
}

uint16_t float_to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return (bits & kMagnitude) > kInfinity ? (bits >> 16) | 0x40 : round_off(bits, 16);
}

float f16_to_float(uint16_t bits) {
  const int32_t magnitude = bits & 0x7FFF;
  uint32_t result = (magnitude << 13) + kRebias;
  if (magnitude < 0x400) result = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  if (magnitude >= 0x7C00) result |= kInfinity;
  return std::bit_cast<float>(result | (static_cast<uint32_t>(bits & 0x8000) << 16));
}

float bf16_to_float(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

void decode_floats(FloatType type, const std::byte* from, std::span<float> to) {
  switch (type) {
    case FloatType::f32:
      std::memcpy(to.data(), from, to.size_bytes());
      return;
    case FloatType::f16:
      return widen_all<f16_to_float>(from, to);
    case FloatType::bf16:
      return widen_all<bf16_to_float>(from, to);
  }
}

void encode_floats(FloatType type, std::span<const float> from, std::byte* to) {
  switch (type) {
    case FloatType::f32:
      std::memcpy(to, from.data(), from.size_bytes());
      return;
    case FloatType::f16:
      return narrow_all<float_to_f16>(from, to);
    case FloatType::bf16:
      return narrow_all<float_to_bf16>(from, to);
  }
}

void FloatMatrix::decode(int row_index, int first_column, std::span<float> to) const {
  const size_t size = size_of(type);
  if (!column_major) return decode_floats(type, row(row_index) + first_column * size, to);
  for (size_t i = 0; i < to.size(); ++i) {
    decode_floats(type, row(row_index) + (first_column + i) * line_bytes(), to.subspan(i, 1));
  }
}

}  // namespace tokenmill
