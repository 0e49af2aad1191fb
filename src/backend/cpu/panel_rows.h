#pragma once

#include <cstdint>
#include <span>

#include "backend/cpu/matrix_layout.h"

// One output's weights, into and out of its slot of a panel. Panels start zeroed. `columns` gives
// the input that each place in the row stands for, or is empty for the plain order.
namespace tokenmill::cpu {

// For a layout with a scheme.
void write_codes(const MatrixLayout& layout, const QuantizedRow& row,
                 std::span<const int32_t> columns, int slot, std::byte* panel);

// For the others. Returns whether the format can hold the row.
bool write_floats(const MatrixLayout& layout, std::span<const float> row, int slot,
                  std::byte* panel);

void read_weights(const MatrixLayout& layout, const std::byte* panel, int slot,
                  std::span<const int32_t> columns, float* to);

}  // namespace tokenmill::cpu
