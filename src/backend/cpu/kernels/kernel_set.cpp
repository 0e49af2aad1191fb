#include "backend/cpu/kernels/entry_points.h"
#include "backend/cpu/kernels/tiles.h"

namespace tokenmill::cpu::TOKENMILL_ISA {

extern const KernelSet kKernels;
constinit const KernelSet kKernels = {
    .lanes = kLanes,
    .byte_center = kByteCenter,
    .has_bf16_dot = kHasBf16Dot,
    .linear = linear_kernel,
    .multiply_thin = multiply_thin,
    .normalize = normalize_row,
    .attention = kAttentionKernels,
};

}  // namespace tokenmill::cpu::TOKENMILL_ISA
