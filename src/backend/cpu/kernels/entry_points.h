#pragma once

#include "backend/cpu/kernels/kernels.h"

// What the files of one instruction set offer to its KernelSet.
namespace tokenmill::cpu::TOKENMILL_ISA {

LinearKernel linear_kernel(WeightFormat format, bool allow_bf16_inputs);

void store_key_value(const BlockLayout& layout, const RawHead& key, const float* value, int slot,
                     std::byte* block);
void prepare_query(const BlockLayout& layout, const RawHead& query, float scale,
                   std::byte* prepared);

void attend_segment(const SegmentAttention& segment);
void merge_states(const BlockLayout& layout, const SoftmaxState& later, SoftmaxState& state);
void finish_state(const BlockLayout& layout, const SoftmaxState& state, float* out);

}  // namespace tokenmill::cpu::TOKENMILL_ISA
