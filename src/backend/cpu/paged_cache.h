#pragma once

#include <span>
#include <vector>

#include "backend/attention_spec.h"
#include "backend/cpu/kernels/attention_kernels.h"
#include "base/memory_region.h"
#include "plan/cache_groups.h"

namespace tokenmill::cpu {

// A page is [layer of one group][head][block of 16 positions].
struct PageLayout {
  // Throws Error for a shape that the kernels cannot hold.
  explicit PageLayout(const CacheSpec& spec);

  struct Layer {
    BlockLayout block;
    int group;
    size_t offset;
  };
  std::vector<CacheGroup> groups;
  std::vector<Layer> layers;
  int blocks_per_head;
  size_t bytes = 0;
};

class PagedCache {
 public:
  PagedCache(const CacheSpec& spec, int pages);

  void release(PageId page) { memory_.release(page * layout_.bytes, layout_.bytes); }

  const CacheSpec& spec() const { return spec_; }
  const PageLayout& layout() const { return layout_; }
  size_t bytes() const { return memory_.size(); }

  // The pages of plan.sequences[sequence], up to its last row.
  std::span<const PageId> table(const StepPlan& plan, int sequence, int group) const;

  // The block that holds positions from 16 * index of the sequence with this page table.
  std::byte* block(const PageId* table, int index, const PageLayout::Layer& layer, int head) const {
    const int per_head = layout_.blocks_per_head;
    return memory_.data() + table[index / per_head] * layout_.bytes + layer.offset +
           (head * per_head + index % per_head) * layer.block.bytes;
  }

  // Throws unless every position that the plan's rows see has a page that exists.
  void check_pages(const StepPlan& plan) const;

  void copy(const PageCopy& pages);

  // Fills with NaN the blocks that the step starts, and the rest of their pages.
  void poison_unwritten(const StepPlan& plan);

 private:
  void check_page(PageId page) const;

  CacheSpec spec_;
  PageLayout layout_;
  int pages_;
  MemoryRegion memory_;
  std::vector<PageId> span_table_;  // Every page in order, if the cache is bidirectional.
};

}  // namespace tokenmill::cpu
