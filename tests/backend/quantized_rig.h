#pragma once

#include "backend/backend_rig.h"

namespace tokenmill {

struct NamedScheme {
  std::string_view name;
  QuantScheme scheme;
};

inline constexpr int kWholeRow = 1 << 30;

// Between them, every kernel and every list of scales.
inline const std::vector<NamedScheme> kSchemes = [] {
  using enum ScaleType;
  using enum GroupOffset;
  return std::vector<NamedScheme>{
      {"Q8_0", {.zero = 128, .scale_type = f16}},
      {"Q4_0", {.bits = 4, .zero = 8, .scale_type = f16}},
      {"Q4_1", {.bits = 4, .scale_type = f16, .offset = minimum}},
      {"Q5_0", {.bits = 5, .zero = 16, .scale_type = f16}},
      {"Q4_K", {.bits = 4, .super_group = 256, .scale_type = f16, .offset = minimum}},
      {"Q5_K", {.bits = 5, .super_group = 256, .scale_type = f16, .offset = minimum}},
      {"Q6_K", {.bits = 6, .zero = 32, .group = 16, .super_group = 256, .scale_type = f16}},
      {"IQ4_NL", {.codes = CodeType::iq4_nl, .bits = 4, .scale_type = f16}},
      {"MXFP4", {.codes = CodeType::e2m1, .bits = 4, .scale_type = e8m0}},
      {"4 bits by 128", {.bits = 4, .group = 128, .scale_type = bf16, .offset = zero_point}},
      {"4 bits by 128, symmetric", {.bits = 4, .zero = 8, .group = 128}},
      {"4 bits by 16", {.bits = 4, .group = 16, .scale_type = f16, .offset = zero_point}},
      {"4 bits off center", {.bits = 4, .zero = 7, .group = 64}},
      {"8 bits by 48", {.group = 48, .offset = zero_point}},
      {"8 bits by channel", {.zero = 128, .group = kWholeRow}},
      {"FP8 by 128", {.codes = CodeType::e4m3, .group = 128}},
      {"FP8 by channel", {.codes = CodeType::e4m3, .group = kWholeRow, .scale_type = bf16}}};
}();

inline const QuantScheme& scheme_named(std::string_view name) {
  return std::ranges::find(kSchemes, name, &NamedScheme::name)->scheme;
}

// Codes and zero points take their whole range. The weights are about 0.1 in size.
inline QuantizedMatrix random_quantized(const QuantScheme& scheme, int rows, int columns,
                                        int seed) {
  const auto read_row = [scheme, seed](int row, QuantizedRow& to) {
    std::minstd_rand random(seed * 1000 + row + 1);
    const auto bits = [&](int count) { return static_cast<int>(random() >> 8) % (1 << count); };
    const bool is_wide = scheme.codes == CodeType::iq4_nl;
    const int exponent = -2 - (is_wide ? 8 : scheme.bits) - (scheme.super_group != 0 ? 6 : 0);
    const auto scale = [&](int extra_exponent) {
      if (scheme.scale_type == ScaleType::e8m0) return std::ldexp(1.0F, exponent + bits(2));
      return std::ldexp(bits(1) != 0 ? 1.0F : -1.0F, exponent + extra_exponent - 3) * (8 + bits(3));
    };
    for (uint8_t& code : to.codes) {
      code = bits(scheme.bits);
      if (scheme.codes == CodeType::e4m3 && (code & 0x7F) == 0x7F) --code;
    }
    for (float& value : to.scales) value = scale(0);
    for (float& value : to.minimums) value = scale(scheme.bits - 1);
    for (uint8_t& value : to.zero_points) value = bits(scheme.bits);
    for (int8_t& value : to.sub_scales) value = bits(8) - 128;
    for (int8_t& value : to.sub_minimums) value = bits(8) - 128;
  };
  return {.scheme = scheme, .rows = rows, .columns = columns, .name = "a: b", .read_row = read_row};
}

inline QuantizedMatrix with_shuffled_groups(QuantizedMatrix matrix, int seed) {
  for (int i = 0; i < matrix.columns; ++i) matrix.column_groups.push_back(i / matrix.scheme.group);
  std::ranges::shuffle(matrix.column_groups, std::mt19937(seed));
  return matrix;
}

}  // namespace tokenmill
