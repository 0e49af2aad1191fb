#pragma once

#include <vector>

#include "backend/cpu/attention_plan.h"
#include "backend/cpu/host_handles.h"
#include "backend/cpu/paged_cache.h"
#include "base/thread_pool.h"

namespace tokenmill::cpu {

// Heads that lie side by side in each row of some activations.
struct HeadRows {
  const HostActivations* rows = nullptr;
  int first_column = 0;
  int width = 0;

  const float* at(int row, int head) const {
    return rows == nullptr ? nullptr : rows->row(row) + first_column + head * width;
  }
};

// Latent attention has rotary parts and no values.
struct LayerHeads {
  HeadRows queries;
  HeadRows keys;
  HeadRows values;
  HeadRows rotary_queries;
  HeadRows rotary_keys;
};

// Paged attention: a cache, and the work space to spread each step over the threads.
class Attention final : public KvCache {
 public:
  Attention(ThreadPool& pool, const AttentionKernels& kernels, const CacheSpec& spec, int pages,
            const StepLimits& limits);

  void release(PageId page) override { cache_.release(page); }

  const CacheShape& shape() const { return cache_.spec().shape; }
  size_t scratch_bytes() const;
  void begin_step(const StepPlan& plan);
  void poison(const StepPlan& plan);

  void run(const LayerHeads& heads, const AttentionSpec& spec, HostActivations& out);

 private:
  class LayerRun;

  // One thread's. All but the last have an entry for each query row of a bundle.
  struct Scratch {
    SoftmaxState* states;
    std::byte* queries;
    RowReach* reaches;
    std::byte* latent_values;
  };

  size_t latent_value_bytes() const;
  size_t scratch_per_thread() const;
  Scratch scratch_of(int thread) const;

  ThreadPool& pool_;
  const AttentionKernels& kernels_;
  PagedCache cache_;
  AttentionSizes sizes_;
  std::vector<AttentionPlan> plans_;  // One for each cache group.
  MemoryRegion thread_scratch_;
  MemoryRegion split_states_;
};

}  // namespace tokenmill::cpu
