#pragma once

#include "quant/float_types.h"
#include "quant/quant_scheme.h"

// The vector layer without intrinsics. At 8 lanes it is the portable fallback. At 16 it takes the
// branches of the widest AVX-512 kernels, so that any machine can test their logic.
namespace tokenmill::cpu::TOKENMILL_ISA {

inline constexpr int kRegisters = 2 * kLanes;
// Whether dot_bytes is exact for any operands. If not, its unsigned ones must stay below 128.
inline constexpr bool kFullRangeDot = true;
// Whether dot_bytes is made of dot_byte_pairs and widen_pairs, so that the former is faster.
inline constexpr bool kHasPairDot = false;
inline constexpr bool kHasBf16Dot = kLanes == 16;
inline constexpr bool kHasLookup64 = kLanes == 16;

template <class Vector, class Lane>
TOKENMILL_INLINE Vector from_lanes(Lane lane_at) {
  Vector result{};
  for (int i = 0; i < static_cast<int>(sizeof(result) / sizeof(result[0])); ++i) {
    result[i] = lane_at(i);
  }
  return result;
}

// The first `count` lanes; the others load as zero.
inline Floats load_first(const float* from, int count) {
  return from_lanes<Floats>([&](int i) { return i < count ? from[i] : 0; });
}
inline void store_first(float* to, Floats value, int count) {
  for (int i = 0; i < count; ++i) to[i] = value[i];
}

inline Floats load_f16(const std::byte* from) {
  return from_lanes<Floats>([&](int i) { return f16_to_float(load<uint16_t>(from + 2 * i)); });
}
// A 256th of each FP8 value, none of which is NaN.
inline Floats load_e4m3_256ths(const std::byte* from) {
  return from_lanes<Floats>([&](int i) { return e4m3_to_float(load<uint8_t>(from + i)) / 256; });
}
inline void store_f16(std::byte* to, Floats value) {
  for (int i = 0; i < kLanes; ++i) store(to + 2 * i, float_to_f16(value[i]));
}
inline void store_bf16(std::byte* to, Floats value) {
  for (int i = 0; i < kLanes; ++i) store(to + 2 * i, float_to_bf16(value[i]));
}

// One unsigned byte or 16-bit value to each lane, and back by truncation.
inline Ints load_u8(const std::byte* from) {
  return from_lanes<Ints>([&](int i) { return load<uint8_t>(from + i); });
}
inline Ints load_u16(const std::byte* from) {
  return from_lanes<Ints>([&](int i) { return load<uint16_t>(from + 2 * i); });
}
inline void store_low_bytes(void* to, Ints value) {
  for (int i = 0; i < kLanes; ++i) static_cast<uint8_t*>(to)[i] = value[i];
}

// Four vectors of values from 0 to 255, end to end.
inline Bytes pack_bytes(const Ints (&parts)[4]) {
  return from_lanes<Bytes>([&](int i) { return parts[i / kLanes][i % kLanes]; });
}

// a * b + c, fused or not, but always the same way.
TOKENMILL_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return a * b + c; }

// These pass on a NaN in `b`.
inline Floats max(Floats a, Floats b) { return a > b ? a : b; }
inline Floats min(Floats a, Floats b) { return a < b ? a : b; }
inline Ints max(Ints a, Ints b) { return a > b ? a : b; }

// Ties go to even. For magnitudes below 2^22.
inline Ints nearest(Floats value) {
  constexpr float kShift = 0x1.8p23F;
  return bits_as<Ints>(bits_as<Words>(value + kShift) - bits_as<uint32_t>(kShift));
}

inline Floats floor(Floats value) {
  const Floats rounded = to_floats(nearest(value));
  return rounded > value ? rounded - 1 : rounded;
}

// Lane i takes lane i ^ Distance.
template <int Distance>
inline Floats swap_lanes(Floats value) {
  return from_lanes<Floats>([&](int i) { return value[i ^ Distance]; });
}

// Each lane adds the products of its four unsigned and four signed bytes.
inline Ints dot_bytes(Ints sum, Bytes unsigned_bytes, Bytes signed_bytes) {
  using Signed [[gnu::vector_size(kVectorBytes)]] = int16_t;
  const auto left = bits_as<Signed>(unsigned_bytes);
  const auto right = bits_as<Signed>(signed_bytes);
  const auto even = bits_as<Ints>((left & 255) * (((right & 255) ^ 128) - 128));
  const auto odd = bits_as<Ints>(((left >> 8) & 255) * (right >> 8));
  return sum + ((even << 16) >> 16) + (even >> 16) + ((odd << 16) >> 16) + (odd >> 16);
}

// Each 16-bit lane adds the products of its two bytes. Their sum saturates; adding it wraps.
Shorts dot_byte_pairs(Shorts sum, Bytes unsigned_bytes, Bytes signed_bytes);
// Each lane is the sum of its two signed halves.
Ints widen_pairs(Shorts pairs);

// dot_bytes with both sides signed. Inputs stop at -127.
inline Ints dot_signed_bytes(Ints sum, Bytes weights, Bytes inputs) {
  return dot_bytes(sum, weights > 127 ? -weights : weights, weights > 127 ? -inputs : inputs);
}

// Each lane adds the products of its two pairs of bfloat16.
inline Floats dot_bf16(Floats sum, Words a, Words b) {
  sum += bits_as<Floats>(a & 0xFFFF0000) * bits_as<Floats>(b & 0xFFFF0000);
  return sum + bits_as<Floats>(a << 16) * bits_as<Floats>(b << 16);
}

// Indices below 16, into a table that repeats every 16 bytes.
inline Bytes lookup16(Bytes table, Bytes indices) {
  return from_lanes<Bytes>([&](int i) { return table[indices[i]]; });
}

// Ignores the top two bits of each index.
inline Bytes lookup64(Bytes table, Bytes indices) {
  return from_lanes<Bytes>([&](int i) { return table[indices[i] % kVectorBytes]; });
}

}  // namespace tokenmill::cpu::TOKENMILL_ISA
