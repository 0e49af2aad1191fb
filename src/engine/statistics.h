#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "plan/ids.h"

namespace tokenmill {

// Inclusive upper bounds of the buckets of EngineStatistics::steps_by_tokens.
inline constexpr std::array kStepTokenBounds{1,   8,    16,   32,   64,   128,  256,
                                             512, 1024, 2048, 4096, 8192, 16384};

// The engine as a whole. Figures per request come from RequestUpdate::timings.
struct EngineStatistics {
  int running_requests = 0;
  int waiting_requests = 0;
  double kv_cache_usage = 0;                // The share of pages that requests hold, from 0 to 1.
  std::vector<AdapterId> running_adapters;  // Ascending.
  std::vector<AdapterId> waiting_adapters;

  // Totals since the start.
  uint64_t prompt_tokens = 0;  // Cached ones included.
  uint64_t generation_tokens = 0;
  uint64_t preemptions = 0;
  uint64_t prefix_cache_queries = 0;  // In tokens.
  uint64_t prefix_cache_hits = 0;
  uint64_t drafts = 0;
  uint64_t draft_tokens = 0;
  std::vector<uint64_t> accepted_draft_tokens;  // By place in the draft. Empty without speculation.

  // Steps by the tokens that they computed; not cumulative. The last bucket has no bound.
  std::array<uint64_t, kStepTokenBounds.size() + 1> steps_by_tokens{};
  uint64_t step_tokens = 0;  // The sum over those steps.
};

}  // namespace tokenmill
