#pragma once

#include "backend/cpu/host_handles.h"
#include "backend/cpu/packed_matrix.h"
#include "base/memory_region.h"
#include "base/thread_pool.h"

namespace tokenmill::cpu {

// Spreads a matrix product over the threads, which split its outputs and never a sum.
class Linear {
 public:
  Linear(ThreadPool& pool, const KernelSet& kernels, bool allow_bf16_inputs)
      : pool_(pool), kernels_(kernels), allow_bf16_inputs_(allow_bf16_inputs) {}

  // Grows the work space to suit such an input.
  void reserve(int rows, int width);
  size_t scratch_bytes() const { return prepared_.size() + unpacked_.size(); }
  void poison();

  void run(const HostActivations& in, const Norm& norm, const PackedMatrix& matrix, Write write,
           HostActivations& out);

 private:
  void prepare(const LinearKernel& kernel, const HostActivations& in, const Norm& norm,
               size_t row_bytes);

  ThreadPool& pool_;
  const KernelSet& kernels_;
  bool allow_bf16_inputs_;
  MemoryRegion prepared_;
  MemoryRegion unpacked_;  // An equal share for each thread.
};

}  // namespace tokenmill::cpu
