#pragma once

#include "checkpoint/quantized/lowering.h"

// Layers whose codes lie row after row, with a Grid of scales.
namespace tokenmill::quantized {

// `coding` lacks only the groups and the scales' type. `flip` is as for unpack_codes. Each row of
// `codes` starts on a byte.
QuantizedMatrix read_by_rows(const StoredTensor& codes, int rows, QuantScheme coding, uint8_t flip,
                             const Grid& scales);

inline constexpr QuantScheme kFp8Coding = {.codes = CodeType::e4m3, .bits = 8};
inline constexpr QuantScheme kMxfp4Scheme = {
    .codes = CodeType::e2m1, .bits = 4, .group = 32, .scale_type = ScaleType::e8m0};

}  // namespace tokenmill::quantized
