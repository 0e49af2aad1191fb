#pragma once

#include "backend/cpu/kernels/kernels.h"

// What the files of one instruction set offer to its KernelSet.
namespace tokenmill::cpu::TOKENMILL_ISA {

LinearKernel linear_kernel(WeightFormat format, bool allow_bf16_inputs);

}  // namespace tokenmill::cpu::TOKENMILL_ISA
