#pragma once

#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/kernels/vector.h"

// What the files of one instruction set offer to its KernelSet.
namespace tokenmill::cpu::TOKENMILL_ISA {

LinearKernel linear_kernel(const PanelFormat& format, bool allow_bf16_inputs);
LinearKernel integer_kernel(const PanelFormat& format);
void multiply_thin(const ThinProduct& product);
void normalize_row(const float* in, int width, const RowNorm& norm, Write write, float* out);

// Finishes a tile of a product. `totals` holds two vectors for each row.
void write_rows(const PanelProduct& product, int first_row, int rows, const Floats* totals);

}  // namespace tokenmill::cpu::TOKENMILL_ISA
