#pragma once

#include <span>

#include "quant/quantized_matrix.h"

// WeightFormat::int4: 4-bit codes with a scale and a minimum for every 32, which are themselves
// rounded to 8 bits. That takes 4.625 bits a weight.
namespace tokenmill {

inline constexpr QuantScheme kInt4Scheme = {.bits = 4,
                                            .group = 32,
                                            .super_group = 256,
                                            .scale_type = ScaleType::f16,
                                            .offset = GroupOffset::minimum};

// Fits each group by least squares. A NaN, infinite or huge value leaves a scale that is not
// finite.
void encode_int4(std::span<const float> values, QuantizedRow& to);

}  // namespace tokenmill
