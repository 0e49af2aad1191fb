#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "backend/reference/reference_handles.h"
#include "plan/cache_groups.h"

namespace tokenmill::reference {

// A page is [layer of one group][position][head][key, then any value].
class Pages final : public KvCache {
 public:
  Pages(const CacheSpec& spec, int pages)
      : spec_(spec), page_floats_(floats_per_page(spec)), slots_(spec.shape.layers), pages_(pages) {
    const std::vector<CacheGroup> groups = cache_groups(spec.shape);
    for (int group = 0; group < std::ssize(groups); ++group) {
      for (int i = 0; i < std::ssize(groups[group].layers); ++i) {
        slots_[groups[group].layers[i]] = {group, i};
      }
    }
  }

  static size_t floats_per_page(const CacheSpec& spec) {
    size_t layers = 0;
    for (const CacheGroup& group : cache_groups(spec.shape)) {
      layers = std::max(layers, group.layers.size());
    }
    return layers * spec.page_tokens * spec.shape.kv_heads * entry_width(spec.shape);
  }

  const CacheSpec& spec() const { return spec_; }

  // One head's key and any value, of plan.sequences[sequence].
  std::span<float> at(const StepPlan& plan, int sequence, int position, int layer, int head) {
    const SequenceSpan& span = plan.sequences[sequence];
    const Slot slot = slots_.at(layer);
    const int entry = position / spec_.page_tokens;
    std::vector<float>& page =
        pages_.at(spec_.bidirectional ? first_span_page(spec_, span.first_row, sequence) + entry
                                      : plan.page_tables.at(span.table_of(slot.group) + entry));
    page.resize(page_floats_, kUnwritten);
    const size_t row = slot.index * spec_.page_tokens + position % spec_.page_tokens;
    const int width = entry_width(spec_.shape);
    return std::span(page).subspan((row * spec_.shape.kv_heads + head) * width, width);
  }

  void copy(const PageCopy& pages) { pages_.at(pages.to) = pages_.at(pages.from); }
  void release(PageId page) override { pages_.at(page) = std::vector<float>(); }

 private:
  struct Slot {
    int group = 0;
    int index = 0;
  };

  static int entry_width(const CacheShape& shape) {
    return shape.latent_width > 0 ? shape.head_width : 2 * shape.head_width;
  }

  CacheSpec spec_;
  size_t page_floats_;
  std::vector<Slot> slots_;  // By layer.
  std::vector<std::vector<float>> pages_;
};

}  // namespace tokenmill::reference
