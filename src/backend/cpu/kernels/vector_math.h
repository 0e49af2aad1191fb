#pragma once

#include "backend/cpu/kernels/vector.h"
#include "quant/block_formats.h"

// What the kernels build from the vector layer.
namespace tokenmill::cpu::TOKENMILL_ISA {

inline constexpr int kCacheLine = 64;
inline constexpr int kBlockVectors = kBlockValues / kLanes;
inline constexpr float kLog2E = 1.44269504F;

TOKENMILL_INLINE int min(int a, int b) { return a < b ? a : b; }
TOKENMILL_INLINE int max(int a, int b) { return a > b ? a : b; }

TOKENMILL_INLINE Ints lane_indices() {
  static constexpr int32_t kIndices[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<Ints>(kIndices);
}

// The vector at `offset` in a row of `width` values, which is taken to go on with zeros.
TOKENMILL_INLINE Floats load_within(const float* row, int offset, int width) {
  if (offset + kLanes <= width) return load(row + offset);
  return offset < width ? load_first(row + offset, width - offset) : Floats{};
}

TOKENMILL_INLINE void store_within(float* row, int offset, int width, Floats value) {
  if (offset + kLanes <= width) return store(row + offset, value);
  if (offset < width) store_first(row + offset, value, width - offset);
}

// Leaves the result in every lane.
template <int Distance = kLanes / 2, class Vector, class Combine>
TOKENMILL_INLINE Vector reduce(Vector value, Combine combine) {
  value = combine(value, bits_as<Vector>(swap_lanes<Distance>(bits_as<Floats>(value))));
  if constexpr (Distance > 1) return reduce<Distance / 2>(value, combine);
  return value;
}

template <class Vector>
TOKENMILL_INLINE Vector reduce_max(Vector value) {
  return reduce(value, [](Vector a, Vector b) { return max(a, b); });
}

template <class Vector>
TOKENMILL_INLINE Vector reduce_sum(Vector value) {
  return reduce(value, [](Vector a, Vector b) { return a + b; });
}

// The bits of a block's largest magnitude. As integers, NaN comes out on top.
TOKENMILL_INLINE Ints largest_magnitude_bits(const Floats (&block)[kBlockVectors]) {
  Ints largest = bits_as<Ints>(block[0]) & 0x7FFFFFFF;
  TOKENMILL_UNROLL
  for (int i = 1; i < kBlockVectors; ++i) {
    largest = max(largest, bits_as<Ints>(block[i]) & 0x7FFFFFFF);
  }
  return reduce_max(largest);
}

// 2^(exponent - 127); 0 gives zero and 255 infinity.
TOKENMILL_INLINE Floats from_exponent(Ints exponent) { return bits_as<Floats>(exponent << 23); }

enum class Accuracy { eight_bit, full };

// 2^x for x up to 128, with a relative error of 1e-4 or 2e-7. Zero gives exactly one, anything
// under -126 exactly zero, and NaN stays NaN.
template <Accuracy Kind = Accuracy::full>
TOKENMILL_INLINE Floats exp2(Floats x) {
  x = max(splat(-127.0F), x);
  const Floats whole = floor(x);
  const Floats part = x - whole;
  Floats series;
  if constexpr (Kind == Accuracy::eight_bit) {
    series = multiply_add(part, splat(0.07706709F), splat(0.22764499F));
    series = multiply_add(part, series, splat(0.69511679F));
  } else {
    series = multiply_add(part, splat(0.00186713F), splat(0.00901703F));
    series = multiply_add(part, series, splat(0.05579991F));
    series = multiply_add(part, series, splat(0.24016445F));
    series = multiply_add(part, series, splat(0.69315131F));
  }
  return multiply_add(part, series, splat(1.0F)) * from_exponent(nearest(whole) + 127);
}

// The factor of RMS normalization.
inline float inverse_rms(const float* row, int width, float epsilon) {
  Floats squares[kBlockVectors] = {};
  for (int first = 0; first < width; first += kBlockValues) {
    TOKENMILL_UNROLL
    for (int i = 0; i < kBlockVectors; ++i) {
      const Floats value = load_within(row, first + i * kLanes, width);
      squares[i] = multiply_add(value, value, squares[i]);
    }
  }
  for (int i = 1; i < kBlockVectors; ++i) squares[0] += squares[i];
  return 1 / __builtin_sqrtf(reduce_sum(squares[0])[0] / width + epsilon);
}

// Asks for the lines of a range, ahead of their use.
TOKENMILL_INLINE void prefetch(const std::byte* from, int lines) {
  for (int line = 0; line < lines; ++line) __builtin_prefetch(from + line * kCacheLine);
}

// Calls body.template operator()<rows>(), for `rows` from 1 to MaxRows.
template <int MaxRows, class Body>
TOKENMILL_INLINE void with_constant_rows(int rows, const Body& body) {
  if constexpr (MaxRows > 1) {
    if (rows < MaxRows) return with_constant_rows<MaxRows - 1>(rows, body);
  }
  body.template operator()<MaxRows>();
}

}  // namespace tokenmill::cpu::TOKENMILL_ISA
