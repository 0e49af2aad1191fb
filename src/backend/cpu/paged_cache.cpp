#include "backend/cpu/paged_cache.h"

#include <cstring>

#include "base/error.h"
#include "base/rounding.h"

namespace tokenmill::cpu {
namespace {

static_assert(kPageTokenMultiple % kBlockPositions == 0);

BlockLayout lay_out_block(KvFormat key_format, KvFormat value_format, int head_width) {
  BlockLayout layout{.key_format = key_format,
                     .value_format = value_format,
                     .head_width = head_width,
                     .channel_blocks = divide_up(head_width, kBlockValues)};
  const size_t scales = static_cast<size_t>(layout.channel_blocks) * kBlockPositions;
  const auto code_bytes = [&](KvFormat format) {
    return scales * kBlockValues *
           (format == KvFormat::mxint8 ? 1
            : format == KvFormat::f32  ? 4
                                       : 2);
  };
  const auto scale_bytes = [&](KvFormat format) { return format == KvFormat::mxint8 ? scales : 0; };
  layout.values = code_bytes(key_format);
  layout.key_scales = layout.values + code_bytes(value_format);
  layout.value_scales = layout.key_scales + scale_bytes(key_format);
  layout.bytes = round_up(layout.value_scales + scale_bytes(value_format), 64);
  return layout;
}

}  // namespace

PageLayout::PageLayout(const CacheSpec& spec)
    : blocks_per_head(spec.page_tokens / kBlockPositions) {
  const CacheShape& shape = spec.shape;
  if (shape.head_width > kMaxHeadWidth || shape.head_width % 2 != 0) {
    throw Error("head_dim {} is not supported: it must be even and at most {}", shape.head_width,
                kMaxHeadWidth);
  }
  check(blocks_per_head > 0 && spec.page_tokens % kBlockPositions == 0, "pages of whole blocks");
  for (int layer = 0; layer < shape.layers; ++layer) {
    const BlockLayout block = lay_out_block(spec.key_format(layer), spec.format, shape.head_width);
    layers.push_back({block, bytes});
    bytes += block.bytes * shape.kv_heads * blocks_per_head;
  }
  // With a stride that is a multiple of a large power of two, one head's blocks would all compete
  // for the same few sets of the CPU's caches.
  const size_t head_bytes = layers.at(0).block.bytes * blocks_per_head;
  if (bytes / head_bytes % 2 == 0) bytes += head_bytes;
}

void PagedCache::check_pages(const StepPlan& plan) const {
  const size_t pages = memory_.size() / layout_.bytes;
  for (const SequenceSpan& span : plan.sequences) {
    const int needed = divide_up(span.first_position + span.row_count, spec_.page_tokens);
    check(span.table_offset + needed <= std::ssize(plan.page_tables), "a page for every position");
    for (int i = 0; i < needed; ++i) {
      check(static_cast<size_t>(plan.page_tables[span.table_offset + i]) < pages, "a real page");
    }
  }
}

void PagedCache::poison_unwritten(const StepPlan& plan) {
  for (const SequenceSpan& span : plan.sequences) {
    const int end = round_up(span.first_position + span.row_count, spec_.page_tokens);
    for (int index = divide_up(span.first_position, kBlockPositions); index < end / kBlockPositions;
         ++index) {
      for (int layer = 0; layer < spec_.shape.layers; ++layer) {
        for (int head = 0; head < spec_.shape.kv_heads; ++head) {
          std::memset(block(&plan.page_tables[span.table_offset], index, layer, head), 0xFF,
                      block_layout(layer).bytes);
        }
      }
    }
  }
}

}  // namespace tokenmill::cpu
