#pragma once

#include <vector>

#include "backend/cpu/host_handles.h"
#include "backend/cpu/packed_matrix.h"
#include "base/memory_region.h"
#include "base/thread_pool.h"

namespace tokenmill::cpu {

// Spreads a matrix product over the threads, which split its outputs and never a sum.
class Linear {
 public:
  Linear(ThreadPool& pool, const KernelSet& kernels, bool allow_bf16_inputs);

  // Grows the work space to suit such an input.
  void reserve(int rows, int width);
  size_t scratch_bytes() const;
  void poison();

  void run(const HostActivations& in, const Norm& norm, const PackedMatrix& matrix, Write write,
           HostActivations& out);

 private:
  struct alignas(64) ThreadScratch {
    MemoryRegion unpacked;
    MemoryRegion inputs;
    uint64_t inputs_run = 0;  // The run that `inputs` were prepared for.
  };

  ThreadPool& pool_;
  const KernelSet& kernels_;
  bool allow_bf16_inputs_;
  MemoryRegion shared_inputs_;
  std::vector<ThreadScratch> threads_;
  uint64_t runs_ = 0;
};

}  // namespace tokenmill::cpu
