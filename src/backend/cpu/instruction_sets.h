#pragma once

#include <string_view>
#include <vector>

#include "backend/cpu/kernels/kernels.h"

namespace tokenmill::cpu {

struct InstructionSet {
  std::string_view name;
  bool runs_here;
  const KernelSet* kernels;
};

// Those in this build, fastest first.
std::vector<InstructionSet> instruction_sets();

// The named one, or for an empty name the fastest. Throws Error unless it runs here.
InstructionSet choose_instruction_set(std::string_view name);

// The bytes by which prefetches should lead reads of weights on this CPU.
size_t best_strand_lead(const KernelSet& kernels);

}  // namespace tokenmill::cpu
