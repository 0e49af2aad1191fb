#pragma once

#include <cstdint>

namespace tokenmill {

enum class CodeType {
  integer,  // Unsigned, of 4, 5, 6 or 8 bits. Two's complement becomes this by flipping its top
            // bit.
  iq4_nl,   // 4 bits that index kIq4NlValues.
  e2m1,     // MXFP4's 4-bit floats.
  e4m3,     // 8-bit floats with no infinity.
};

// The type that holds every scale and minimum exactly, and in which they stay in memory.
enum class ScaleType { f32, f16, bf16, e8m0 };

enum class GroupOffset { none, zero_point, minimum };

inline constexpr int8_t kIq4NlValues[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                            1,    13,   25,  38,  53,  69,  89,  113};
// Twice each E2M1 value.
inline constexpr int8_t kE2m1Halves[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

// What every checkpoint format lowers to: weight = scale * (value(code) - zero) + minimum, where a
// group of a row's columns shares the scale, the zero and the minimum. With super groups,
// scale = super group's scale * group's sub-scale, and likewise the minimum.
//
// Q4_0:      {.bits = 4, .zero = 8, .group = 32, .scale_type = f16}
// Q4_K:      {.bits = 4, .group = 32, .super_group = 256, .scale_type = f16, .offset = minimum},
//            with -dmin as the minimum
// Q6_K:      {.bits = 6, .zero = 32, .group = 16, .super_group = 256, .scale_type = f16}
// AWQ, GPTQ: {.bits = 4, .group = 128, .scale_type = f16, .offset = zero_point}
// W8A8:      {.bits = 8, .zero = 128, .group = columns}
// Block FP8: {.codes = e4m3, .bits = 8, .group = 128}
// MXFP4:     {.codes = e2m1, .bits = 4, .group = 32, .scale_type = e8m0}
struct QuantScheme {
  CodeType codes = CodeType::integer;
  int bits = 8;
  int zero = 0;         // Of integer codes, unless groups have zero points.
  int group = 32;       // A multiple of 16, or the whole row. The last group may be short.
  int super_group = 0;  // Columns: a multiple of `group`, or 0 for none.
  ScaleType scale_type = ScaleType::f32;
  GroupOffset offset = GroupOffset::none;  // Only integer codes have one.

  bool operator==(const QuantScheme&) const = default;

  int groups(int columns) const;
  // How many scales a row has.
  int scales(int columns) const;
  int scale_bytes() const;
  // What a back end holds for a weight in rows of this length, before any padding.
  double bits_per_weight(int columns) const;
  // Before the zero is taken off.
  float value_of(uint8_t code) const;
};

float e4m3_to_float(uint8_t code);

}  // namespace tokenmill
