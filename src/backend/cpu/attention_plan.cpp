#include "backend/cpu/attention_plan.h"

#include <algorithm>
#include <limits>

#include "base/rounding.h"

namespace tokenmill::cpu {
namespace {

// Enough rows to pay for fetching a segment, few enough that their states stay in cache.
constexpr int kBundleRows = 48;
constexpr int kTasksPerThread = 6;
constexpr int kSplitStatesPerThread = 1024;

int largest_divisor(int value, int limit) {
  int divisor = std::min(value, limit);
  while (value % divisor != 0) --divisor;
  return divisor;
}

}  // namespace

AttentionSizes::AttentionSizes(const CacheShape& shape, int threads)
    : team_heads(largest_divisor(shape.query_heads / shape.kv_heads, kBundleRows)),
      teams(shape.query_heads / team_heads),
      teams_per_kv_head(teams / shape.kv_heads),
      max_bundle_rows(round_up(kBundleRows, team_heads)),
      max_split_states(threads > 1 ? threads * kSplitStatesPerThread : 0),
      wanted_tasks(threads > 1 ? threads * kTasksPerThread : 1) {}

AttentionPlan::AttentionPlan(const AttentionSizes& sizes, const StepLimits& limits)
    : sizes_(sizes) {
  writes.reserve(limits.rows);
  tokens.reserve(limits.rows);
  bundles.reserve(limits.rows);
  tasks.reserve(std::max(limits.rows, sizes.max_split_states));
  sequences_.reserve(limits.rows);
}

void AttentionPlan::build(const StepPlan& plan, const PagedCache& cache, int group) {
  sequences_.clear();
  for (int i = 0; i < std::ssize(plan.sequences); ++i) {
    sequences_.push_back({&plan.sequences[i], cache.table(plan, i, group)});
  }
  list_writes();
  order_tokens(cache.spec(), cache.layout().groups[group].window);
  form_bundles();
  list_tasks();
}

void AttentionPlan::list_writes() {
  writes.clear();
  for (const auto& [span, table] : sequences_) {
    for (int done = 0; done < span->row_count; done += writes.back().rows) {
      const int position = span->first_position + done;
      writes.push_back(
          {.table = table.data(),
           .first_row = span->first_row + done,
           .first_position = position,
           .rows = std::min(span->row_count - done, kBlockPositions - position % kBlockPositions)});
    }
  }
}

void AttentionPlan::order_tokens(const CacheSpec& spec, int window) {
  std::ranges::sort(sequences_, std::ranges::lexicographical_compare, &Sequence::table);
  tokens.clear();
  std::span<const PageId> previous;
  for (const auto& [span, table] : sequences_) {
    const auto common_pages = std::ranges::mismatch(table, previous).in1 - table.begin();
    int shared = static_cast<int>(common_pages) * spec.page_tokens / kSegmentPositions;
    // Tables also agree where both have freed their pages.
    if (shared * kSegmentPositions <= first_visible(span->first_position, window)) shared = 0;
    for (int i = 0; i < span->row_count; ++i) {
      const int position = span->first_position + i;
      tokens.push_back({.reach = {table.data(), first_visible(position, window),
                                  spec.bidirectional ? span->row_count : position + 1},
                        .row = span->first_row + i,
                        .shared_segments = i == 0 ? shared : std::numeric_limits<int>::max()});
    }
    previous = table;
  }
}

void AttentionPlan::form_bundles() {
  const int max_tokens = sizes_.max_bundle_rows / sizes_.team_heads;
  bundles.clear();
  for (int i = 0; i < std::ssize(tokens); ++i) {
    const Reach& reach = tokens[i].reach;
    if (tokens[i].shared_segments == 0 || bundles.back().tokens == max_tokens) {
      bundles.push_back({.first_token = i, .first_segment = reach.first_segment()});
    }
    Bundle& bundle = bundles.back();
    ++bundle.tokens;
    bundle.first_segment = std::min(bundle.first_segment, reach.first_segment());
    bundle.end_segment = std::max(bundle.end_segment, reach.end_segment());
  }
}

void AttentionPlan::list_tasks() {
  int64_t states = 0;
  int segments = 0;
  for (Bundle& bundle : bundles) {
    bundle.first_state = static_cast<int>(std::min<int64_t>(states, sizes_.max_split_states));
    states += int64_t{sizes_.teams} * bundle.segments() * bundle.tokens * sizes_.team_heads;
    segments += bundle.segments();
  }
  splits_segments = std::ssize(bundles) * sizes_.teams < sizes_.wanted_tasks &&
                    segments > std::ssize(bundles) && states <= sizes_.max_split_states;
  const int stride =
      splits_segments ? std::max(1, segments * sizes_.teams / sizes_.wanted_tasks) : segments;

  tasks.clear();
  for (int b = 0; b < std::ssize(bundles); ++b) {
    for (int first = bundles[b].first_segment; first < bundles[b].end_segment; first += stride) {
      tasks.push_back({b, first, std::min(first + stride, bundles[b].end_segment)});
    }
  }
}

std::optional<AttentionPlan::Pass> AttentionPlan::find_pass(const Task& task, int segment,
                                                            int first_token) const {
  const std::span<const Token> members = tokens_of(bundles[task.bundle]);
  const int count = std::ssize(members);
  for (; segment < task.end_segment; ++segment, first_token = 0) {
    while (first_token < count && !members[first_token].reach.touches(segment)) ++first_token;
    if (first_token == count) continue;

    Pass pass{segment, first_token, first_token + 1, members[first_token].reach};
    for (; pass.end_token < count; ++pass.end_token) {
      const Token& token = members[pass.end_token];
      if (token.shared_segments <= segment || !token.reach.touches(segment)) break;
      pass.reach.first = std::min(pass.reach.first, token.reach.first);
      pass.reach.end = std::max(pass.reach.end, token.reach.end);
    }
    return pass;
  }
  return std::nullopt;
}

}  // namespace tokenmill::cpu
