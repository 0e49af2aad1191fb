#pragma once

#include <vector>

#include "backend/backend.h"
#include "backend/cpu/kernels/kernels.h"
#include "base/memory_region.h"

namespace tokenmill::cpu {

// A page is [layer][head][block of 16 positions].
struct PageLayout {
  // Throws Error for a shape that the kernels cannot hold.
  explicit PageLayout(const CacheSpec& spec);

  struct Layer {
    BlockLayout block;
    size_t offset;
  };
  std::vector<Layer> layers;
  int blocks_per_head;
  size_t bytes = 0;
};

class PagedCache final : public KvCache {
 public:
  PagedCache(const CacheSpec& spec, int pages)
      : spec_(spec), layout_(spec), memory_(pages * layout_.bytes) {}

  void release(PageId page) override { memory_.release(page * layout_.bytes, layout_.bytes); }

  const CacheSpec& spec() const { return spec_; }
  const BlockLayout& block_layout(int layer) const { return layout_.layers[layer].block; }

  // The block that holds positions from 16 * index of the sequence with this page table.
  std::byte* block(const PageId* table, int index, int layer, int head) const {
    const PageLayout::Layer& part = layout_.layers[layer];
    const int per_head = layout_.blocks_per_head;
    return memory_.data() + table[index / per_head] * layout_.bytes + part.offset +
           (head * per_head + index % per_head) * part.block.bytes;
  }

  // Throws unless the plan's page tables cover its rows with pages that exist.
  void check_pages(const StepPlan& plan) const;

  // Fills with NaN the blocks that the step starts, and the rest of their pages.
  void poison_unwritten(const StepPlan& plan);

 private:
  CacheSpec spec_;
  PageLayout layout_;
  MemoryRegion memory_;
};

}  // namespace tokenmill::cpu
