#include "backend/cpu/attention_plan.h"

#include <algorithm>
#include <limits>
#include <span>

#include "backend/cpu/kernels/kernels.h"
#include "base/rounding.h"

namespace tokenmill::cpu {
namespace {

// Enough rows to pay for fetching a segment, few enough that their states stay in cache.
constexpr int kBundleRows = 48;
constexpr int kTasksPerThread = 6;
constexpr int kSplitStatesPerThread = 1024;

}  // namespace

AttentionPlan::AttentionPlan(const CacheSpec& spec, const StepLimits& limits, int threads)
    : group_heads(spec.shape.query_heads / spec.shape.kv_heads),
      max_bundle_rows(round_up(kBundleRows, group_heads)),
      max_split_states(threads * kSplitStatesPerThread),
      kv_heads_(spec.shape.kv_heads),
      page_tokens_(spec.page_tokens),
      wanted_tasks_(threads > 1 ? threads * kTasksPerThread : 1) {
  writes.reserve(limits.rows);
  tokens.reserve(limits.rows);
  bundles.reserve(limits.rows);
  tasks.reserve(std::max(limits.rows, max_split_states));
  sorted_spans_.reserve(limits.rows);
}

void AttentionPlan::build(const StepPlan& plan) {
  list_writes(plan);
  order_tokens(plan);
  form_bundles(max_bundle_rows / group_heads);
  list_tasks();
}

void AttentionPlan::list_writes(const StepPlan& plan) {
  writes.clear();
  for (const SequenceSpan& span : plan.sequences) {
    for (int done = 0; done < span.row_count; done += writes.back().rows) {
      const int position = span.first_position + done;
      writes.push_back(
          {.table = &plan.page_tables[span.table_offset],
           .first_row = span.first_row + done,
           .first_position = position,
           .rows = std::min(span.row_count - done, kBlockPositions - position % kBlockPositions)});
    }
  }
}

void AttentionPlan::order_tokens(const StepPlan& plan) {
  const auto table_of = [&](const SequenceSpan* span) {
    return std::span(plan.page_tables)
        .subspan(span->table_offset,
                 divide_up(span->first_position + span->row_count, page_tokens_));
  };
  sorted_spans_.clear();
  for (const SequenceSpan& span : plan.sequences) sorted_spans_.push_back(&span);
  std::ranges::sort(sorted_spans_, [&](const SequenceSpan* a, const SequenceSpan* b) {
    return std::ranges::lexicographical_compare(table_of(a), table_of(b));
  });

  tokens.clear();
  std::span<const PageId> previous;
  for (const SequenceSpan* span : sorted_spans_) {
    const std::span<const PageId> table = table_of(span);
    const auto common_pages = std::ranges::mismatch(table, previous).in1 - table.begin();
    const int shared = static_cast<int>(common_pages) * page_tokens_ / kSegmentPositions;
    for (int i = 0; i < span->row_count; ++i) {
      tokens.push_back({.table = table.data(),
                        .row = span->first_row + i,
                        .position = span->first_position + i,
                        .shared_segments = i == 0 ? shared : std::numeric_limits<int>::max()});
    }
    previous = table;
  }
}

void AttentionPlan::form_bundles(int max_tokens) {
  bundles.clear();
  for (int i = 0; i < std::ssize(tokens); ++i) {
    if (tokens[i].shared_segments == 0 || bundles.back().tokens == max_tokens) {
      bundles.push_back({.first_token = i});
    }
    Bundle& bundle = bundles.back();
    ++bundle.tokens;
    bundle.segments = std::max(bundle.segments, tokens[i].position / kSegmentPositions + 1);
  }
}

void AttentionPlan::list_tasks() {
  int64_t states = 0;
  int segments = 0;
  for (Bundle& bundle : bundles) {
    bundle.first_state = static_cast<int>(std::min<int64_t>(states, max_split_states));
    states += int64_t{kv_heads_} * bundle.segments * bundle.tokens * group_heads;
    segments += bundle.segments;
  }
  splits_segments = std::ssize(bundles) * kv_heads_ < wanted_tasks_ &&
                    segments > std::ssize(bundles) && states <= max_split_states;
  const int stride = splits_segments ? std::max(1, segments * kv_heads_ / wanted_tasks_) : segments;

  tasks.clear();
  for (int b = 0; b < std::ssize(bundles); ++b) {
    for (int first = 0; first < bundles[b].segments; first += stride) {
      tasks.push_back({b, first, std::min(first + stride, bundles[b].segments)});
    }
  }
}

}  // namespace tokenmill::cpu
