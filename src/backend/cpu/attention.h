#pragma once

#include <array>

#include "backend/cpu/attention_plan.h"
#include "backend/cpu/host_handles.h"
#include "backend/cpu/paged_cache.h"
#include "base/thread_pool.h"

namespace tokenmill::cpu {

// Paged attention: a cache, and the work space to spread each step over the threads.
class Attention final : public KvCache {
 public:
  Attention(ThreadPool& pool, const AttentionKernels& kernels, const CacheSpec& spec, int pages,
            const StepLimits& limits);

  void release(PageId page) override { cache_.release(page); }

  size_t scratch_bytes() const { return thread_scratch_.size() + split_states_.size(); }
  void begin_step(const StepPlan& plan);
  void poison(const StepPlan& plan);

  void run(const HostActivations& qkv, const HostActivations& angles, const AttentionSpec& spec,
           HostActivations& out);

 private:
  struct LayerStep;
  struct Scratch;
  using Blocks = std::array<const std::byte*, kSegmentBlocks>;

  void write_block(const LayerStep& step, const AttentionPlan::BlockWrite& write, int head) const;
  void run_task(const LayerStep& step, const AttentionPlan::Task& task, int head,
                const Scratch& scratch) const;
  void merge_segments(const LayerStep& step, const AttentionPlan::Bundle& bundle, int head) const;
  void finish_row(const LayerStep& step, const AttentionPlan::Bundle& bundle, int head, int row,
                  const SoftmaxState& state) const;

  Blocks blocks_of(const AttentionPlan::Token& token, int segment, int layer, int head) const;
  SoftmaxState* split_states(const AttentionPlan::Bundle& bundle, int head, int segment) const;
  Scratch scratch_of(int thread) const;

  ThreadPool& pool_;
  const AttentionKernels& kernels_;
  PagedCache cache_;
  AttentionPlan plan_;
  MemoryRegion thread_scratch_;
  MemoryRegion split_states_;
};

}  // namespace tokenmill::cpu
