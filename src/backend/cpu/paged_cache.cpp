#include "backend/cpu/paged_cache.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/error.h"
#include "base/rounding.h"

namespace tokenmill::cpu {
namespace {

static_assert(kPageTokenMultiple % kBlockPositions == 0);

size_t code_bytes(KvFormat format, int channel_blocks) {
  const size_t each = format == KvFormat::mxint8 ? 1 : format == KvFormat::f32 ? 4 : 2;
  return each * channel_blocks * kBlockValues * kBlockPositions;
}

size_t scale_bytes(KvFormat format, int channel_blocks) {
  return format == KvFormat::mxint8 ? channel_blocks * kBlockPositions : 0;
}

BlockLayout lay_out_block(const CacheSpec& spec, int layer) {
  const CacheShape& shape = spec.shape;
  const int value_blocks = divide_up(shape.value_width(), kBlockValues);
  BlockLayout block{
      .key_format = spec.key_format(layer),
      .value_format = spec.format,
      .latent = shape.latent_width > 0,
      .value_width = shape.value_width(),
      .key_blocks = value_blocks + divide_up(shape.head_width - shape.value_width(), kBlockValues),
      .value_blocks = value_blocks,
      .value_bytes = code_bytes(spec.format, value_blocks)};
  if (block.value_width > kMaxValueWidth || block.key_blocks * kBlockValues > kMaxKeyWidth) {
    throw Error("head_dim {} is not supported: it must be at most {}", shape.head_width,
                block.latent ? kMaxKeyWidth : kMaxValueWidth);
  }
  check(!block.latent || (block.key_format == spec.format && block.key_blocks > value_blocks),
        "latent keys in one format, with a rotary part");

  block.values = code_bytes(block.key_format, block.key_blocks);
  block.key_scales = block.values + (block.latent ? 0 : block.value_bytes);
  const size_t keys_end = block.key_scales + scale_bytes(block.key_format, block.key_blocks);
  block.value_scales = block.latent ? block.key_scales : keys_end;
  block.bytes =
      round_up(keys_end + (block.latent ? 0 : scale_bytes(spec.format, value_blocks)), 64);
  return block;
}

}  // namespace

PageLayout::PageLayout(const CacheSpec& spec)
    : groups(cache_groups(spec.shape)),
      layers(spec.shape.layers),
      blocks_per_head(spec.page_tokens / kBlockPositions) {
  check(blocks_per_head > 0 && spec.page_tokens % kBlockPositions == 0, "pages of whole blocks");
  for (int group = 0; group < std::ssize(groups); ++group) {
    size_t offset = 0;
    for (const int layer : groups[group].layers) {
      layers[layer] = {lay_out_block(spec, layer), group, offset};
      if (!spec.shape.holds(layer)) continue;
      offset += layers[layer].block.bytes * spec.shape.kv_heads * blocks_per_head;
    }
    bytes = std::max(bytes, offset);
  }
  // With a stride that is a multiple of a large power of two, one head's blocks would all compete
  // for the same few sets of the CPU's caches.
  const size_t head_bytes = layers.at(0).block.bytes * blocks_per_head;
  if (bytes / head_bytes % 2 == 0) bytes += head_bytes;
}

PagedCache::PagedCache(const CacheSpec& spec, int pages)
    : spec_(spec),
      layout_(spec),
      pages_(pages),
      memory_(pages * layout_.bytes),
      span_table_(spec.bidirectional ? pages : 0) {
  std::iota(span_table_.begin(), span_table_.end(), 0);
}

std::span<const PageId> PagedCache::table(const StepPlan& plan, int sequence, int group) const {
  const SequenceSpan& span = plan.sequences[sequence];
  const std::span<const PageId> tables = spec_.bidirectional ? span_table_ : plan.page_tables;
  const int first =
      spec_.bidirectional ? first_span_page(spec_, span.first_row, sequence) : span.table_of(group);
  const int length = divide_up(span.first_position + span.row_count, spec_.page_tokens);
  check(first + length <= std::ssize(tables), "a page for every position");
  return tables.subspan(first, length);
}

void PagedCache::check_pages(const StepPlan& plan) const {
  for (int group = 0; group < std::ssize(layout_.groups); ++group) {
    for (int sequence = 0; sequence < std::ssize(plan.sequences); ++sequence) {
      const int position = plan.sequences[sequence].first_position;
      check(position == 0 || !spec_.bidirectional, "whole sequences for an encoder");
      const int first = first_visible(position, layout_.groups[group].window) / spec_.page_tokens;
      for (const PageId page : table(plan, sequence, group).subspan(first)) check_page(page);
    }
  }
}

void PagedCache::copy(const PageCopy& pages) {
  check_page(pages.from);
  check_page(pages.to);
  std::memmove(memory_.data() + pages.to * layout_.bytes,
               memory_.data() + pages.from * layout_.bytes, layout_.bytes);
}

void PagedCache::poison_unwritten(const StepPlan& plan) {
  for (int sequence = 0; sequence < std::ssize(plan.sequences); ++sequence) {
    const int first = divide_up(plan.sequences[sequence].first_position, kBlockPositions);
    for (int number = 0; number < spec_.shape.layers; ++number) {
      if (!spec_.shape.holds(number)) continue;
      const PageLayout::Layer& layer = layout_.layers[number];
      const std::span<const PageId> pages = table(plan, sequence, layer.group);
      for (int index = first; index < std::ssize(pages) * layout_.blocks_per_head; ++index) {
        for (int head = 0; head < spec_.shape.kv_heads; ++head) {
          std::memset(block(pages.data(), index, layer, head), 0xFF, layer.block.bytes);
        }
      }
    }
  }
}

void PagedCache::check_page(PageId page) const { check(page >= 0 && page < pages_, "a real page"); }

}  // namespace tokenmill::cpu
