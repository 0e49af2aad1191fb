#include "server/triton/memory_budget.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/rounding.h"
#include "engine/kv_budget.h"
#include "engine/model_loading.h"

namespace tokenmill::triton {
namespace {

constexpr size_t kLeastUsefulTokens = 1024;

size_t times(size_t bytes, double factor) {
  return static_cast<size_t>(std::ceil(static_cast<double>(bytes) * factor));
}

size_t less(size_t bytes, size_t other) { return bytes - std::min(bytes, other); }

// Those who want less than an equal share leave the rest to the others.
size_t equal_share(size_t spare, std::vector<size_t> wants) {
  std::ranges::sort(wants);
  size_t sharers = wants.size() + 1;
  for (const size_t want : wants) {
    spare -= std::min(want, spare / sharers);
    --sharers;
  }
  return spare;
}

}  // namespace

MemoryNeed memory_need(const ModelSize& size, const EngineOptions& options) {
  std::optional<size_t> cache = options.kv_cache_memory_bytes;
  if (options.num_gpu_blocks_override) {
    const size_t tokens =
        static_cast<size_t>(options.block_size) * *options.num_gpu_blocks_override;
    cache = size.token_bytes * round_up(tokens, page_tokens_for(options));
  }
  if (size.token_bytes == 0) cache = 0;
  if (cache) {
    const size_t bytes = with_reserve(size.fixed_bytes + *cache);
    return {bytes, bytes};
  }
  // A step's rows may straddle more pages than a context's end does.
  const size_t context = size.context_bytes + size.token_bytes * kLeastUsefulTokens;
  const bool needs_context = options.max_model_len.value_or(0) > 0;
  const size_t least = needs_context ? context : size.token_bytes * kLeastUsefulTokens;
  return {with_reserve(size.fixed_bytes + least),
          with_reserve(size.fixed_bytes + context * options.max_num_seqs + kMaxIdleCacheBytes),
          options.gpu_memory_utilization};
}

std::optional<MemoryGrant> share_memory(size_t usable, size_t taken, const MemoryNeed& need,
                                        std::span<const MemoryNeed> others, bool keeps_room) {
  const double utilization = need.utilization.value_or(EngineOptions::kDefaultMemoryUtilization);
  const size_t pool = times(usable, EngineOptions::kDefaultMemoryUtilization);
  if (taken + need.least > (need.utilization ? usable : pool)) return std::nullopt;

  // A model that asks for no share loads only within the pool, so its need is kept there.
  const auto asks = [](const MemoryNeed& model) { return model.utilization.has_value(); };
  const bool all_ask = asks(need) && std::ranges::all_of(others, asks);
  size_t spare = less(all_ask ? usable : pool, taken + need.least);
  size_t others_need = 0;
  std::vector<size_t> wants;
  for (const MemoryNeed& other : others) {
    others_need += other.least;
    wants.push_back(
        less(other.utilization ? times(usable, *other.utilization) : other.most, other.least));
  }
  if (others_need <= spare) {
    spare -= others_need;
  } else {
    wants = {spare};  // They cannot all load, and there is no telling which will.
  }
  if (keeps_room) wants.push_back(spare);

  const size_t part = need.utilization ? std::min(times(usable, utilization), need.least + spare)
                                       : need.least + equal_share(spare, std::move(wants));
  return MemoryGrant{need.utilization ? part : std::min(part, need.most),
                     times(part, 1 / utilization)};
}

}  // namespace tokenmill::triton
