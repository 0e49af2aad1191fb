#include "quant/formats.h"

#include <array>

namespace tokenmill {

std::string_view name_of(WeightFormat format) {
  constexpr std::array kNames = {"float32", "float16", "bfloat16", "int8", "mxfp6", "int4"};
  return kNames.at(static_cast<size_t>(format));
}

std::string_view name_of(KvFormat format) {
  constexpr std::array kNames = {"float32", "float16", "bfloat16", "mxint8"};
  return kNames.at(static_cast<size_t>(format));
}

WeightFormat weight_format_of(FloatType type) {
  if (type == FloatType::f16) return WeightFormat::f16;
  return type == FloatType::bf16 ? WeightFormat::bf16 : WeightFormat::f32;
}

}  // namespace tokenmill
