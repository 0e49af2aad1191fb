#pragma once

#include <cstdint>
#include <span>

#include "backend/cpu/matrix_layout.h"

// One output's weights, into and out of its slot in a matrix, which starts zeroed. `columns` gives
// the input that each place in the row stands for, or is empty for the plain order.
namespace tokenmill::cpu {

struct PanelSlot {
  int panel;
  int index;
};

// For a layout with a scheme.
void write_codes(const MatrixLayout& layout, const QuantizedRow& row,
                 std::span<const int32_t> columns, PanelSlot slot, std::byte* matrix);

// For the others. Returns whether the format can hold the row.
bool write_floats(const MatrixLayout& layout, std::span<const float> row, PanelSlot slot,
                  std::byte* matrix);

void read_weights(const MatrixLayout& layout, const std::byte* matrix, PanelSlot slot,
                  std::span<const int32_t> columns, float* to);

}  // namespace tokenmill::cpu
