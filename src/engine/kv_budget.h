#pragma once

#include <cstddef>
#include <string>

#include "backend/backend.h"
#include "engine/options/options.h"
#include "scheduler/scheduler_config.h"

namespace tokenmill {

// Without a flag that sizes the KV cache, pages that no request holds take at most this much.
inline constexpr size_t kMaxIdleCacheBytes = size_t{4} << 30;

struct KvBudgetInputs {
  size_t memory_limit = 0;  // What the process may use.
  MemoryUse model;
  size_t page_bytes = 0;
  SchedulerConfig scheduler;  // But for its number of pages.
  int wanted_length = 0;      // The context length to serve, memory allowing.
};

struct KvBudget {
  int pages = 0;
  int max_idle_pages = 0;
  int max_model_len = 0;  // One sequence of this length fits.
};

// Sizes the KV cache. If it cannot hold one sequence of the wanted length, that length is lowered,
// unless the user asked for it: then, or if nothing fits, this throws Error.
KvBudget choose_kv_budget(const EngineOptions& options, const KvBudgetInputs& inputs);

// The share of memory that leaves `bytes` once choose_kv_budget has kept back its reserve.
size_t with_reserve(size_t bytes);

// For messages, such as "1.50 GiB".
std::string describe_bytes(size_t bytes);

}  // namespace tokenmill
