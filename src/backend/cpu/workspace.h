#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "backend/cpu/instruction_sets.h"
#include "backend/cpu/packed_matrix.h"
#include "base/memory_region.h"
#include "base/thread_pool.h"

namespace tokenmill::cpu {

// A thread multiplies this much input by one panel after another, so it should fit the L2 cache.
inline constexpr size_t kInputBytesPerPass = 400 << 10;
// But each pass streams the weights again, which takes about this many rows of arithmetic to hide.
inline constexpr int kMinRowsPerPass = 48;

// Loses the contents if it has to grow.
inline void grow(MemoryRegion& region, size_t bytes) {
  if (region.size() < bytes) region = MemoryRegion(bytes);
}

inline float* floats_in(const MemoryRegion& region) {
  return reinterpret_cast<float*>(region.data());
}

struct alignas(64) ThreadScratch {
  // Whether `inputs` has yet to be filled with what `key` stands for. From now on it counts as so.
  bool needs_inputs(uint64_t key) { return std::exchange(inputs_key, key) != key; }

  MemoryRegion unpacked;
  MemoryRegion inputs;  // Room for a pass of any matrix, by either measure above.
  uint64_t inputs_key = 0;
};

// The threads, kernels and per-thread memory that every kind of product works with.
class Workspace {
 public:
  Workspace(ThreadPool& pool, const KernelSet& kernels, bool allow_bf16_inputs)
      : pool_(pool),
        kernels_(kernels),
        allow_bf16_inputs_(allow_bf16_inputs),
        threads_(pool.size()) {}

  ThreadPool& pool() const { return pool_; }
  const KernelSet& kernels() const { return kernels_; }
  ThreadScratch* threads() { return threads_.data(); }

  LinearKernel kernel_for(const MatrixLayout& layout) const {
    LinearKernel kernel =
        kernels_.linear(layout.format, allow_bf16_inputs_ && !layout.float_inputs);
    kernel.strand_lead = strand_lead_;
    return kernel;
  }

  // The first of `count` consecutive keys that no thread has seen.
  uint64_t new_keys(int count) { return std::exchange(next_key_, next_key_ + count); }

  void reserve(const MatrixLayout& layout);
  size_t scratch_bytes() const;
  void poison() const;

 private:
  ThreadPool& pool_;
  const KernelSet& kernels_;
  bool allow_bf16_inputs_;
  size_t strand_lead_ = best_strand_lead(kernels_);
  std::vector<ThreadScratch> threads_;
  uint64_t next_key_ = 1;
};

}  // namespace tokenmill::cpu
