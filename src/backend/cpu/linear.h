#pragma once

#include <cstddef>

#include "backend/cpu/low_rank.h"
#include "backend/cpu/product.h"
#include "backend/cpu/workspace.h"
#include "base/memory_region.h"

namespace tokenmill::cpu {

// Spreads a matrix product over the threads, which split its outputs and never a sum.
class Linear {
 public:
  Linear(Workspace& workspace, LowRank& low_rank) : workspace_(workspace), low_rank_(low_rank) {}

  // Grows the work space to suit such an input.
  void reserve(int rows, int width);
  size_t scratch_bytes() const { return shared_inputs_.size(); }
  void poison() const;

  void run(const PackedMatrix& matrix, const InputRows& in, const OutputRows& out);

 private:
  void run(const PackedSection& section, const InputRows& in, const OutputRows& out);

  Workspace& workspace_;
  LowRank& low_rank_;
  MemoryRegion shared_inputs_;
};

}  // namespace tokenmill::cpu
