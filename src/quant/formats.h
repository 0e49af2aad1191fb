#pragma once

#include <string_view>

#include "quant/float_types.h"

namespace tokenmill {

// How a back end holds a matrix.
enum class WeightFormat { f32, f16, bf16, int8, mxfp6, int4 };

// How a back end holds keys or values.
enum class KvFormat { f32, f16, bf16, mxint8 };

std::string_view name_of(WeightFormat format);
std::string_view name_of(KvFormat format);

WeightFormat weight_format_of(FloatType type);

}  // namespace tokenmill
