#include "engine/kv_budget.h"

#include <algorithm>
#include <cstdint>
#include <limits>

#include "base/error.h"
#include "base/rounding.h"
#include "scheduler/page_needs.h"

namespace tokenmill {
namespace {

constexpr size_t kMiB = size_t{1} << 20;
constexpr size_t kGiB = size_t{1} << 30;

// How many pages the flags allow, and what to tell a user for whom that is too few.
struct Allowance {
  size_t pages = 0;
  std::string advice;
};

// For the tokenizer, the requests and their replies, and the program itself.
constexpr size_t kReserveParts = 8;  // It is one part in so many, within bounds.

size_t bounded_reserve(size_t bytes) { return std::clamp(bytes, 128 * kMiB, kGiB); }

Allowance share_of_memory(double utilization, const KvBudgetInputs& inputs) {
  const auto share = static_cast<size_t>(utilization * static_cast<double>(inputs.memory_limit));
  const size_t reserve = bounded_reserve(share / kReserveParts);
  const size_t taken = inputs.model.weights + inputs.model.scratch + reserve;
  return {
      share > taken ? (share - taken) / inputs.page_bytes : 0,
      fmt::format("It gets {:g} of the {} that this process may use, less weights ({}), scratch "
                  "({}) and a reserve ({}). Allow more memory, raise --gpu-memory-utilization, "
                  "or use --quantization or --kv-cache-dtype mxint8",
                  utilization, describe_bytes(inputs.memory_limit),
                  describe_bytes(inputs.model.weights), describe_bytes(inputs.model.scratch),
                  describe_bytes(reserve))};
}

Allowance find_allowance(const EngineOptions& options, const KvBudgetInputs& inputs) {
  if (options.num_gpu_blocks_override) {
    // The user counts blocks of the size asked for, which a page may exceed, and of all layers.
    const size_t tokens =
        static_cast<size_t>(*options.num_gpu_blocks_override) * options.block_size;
    return {divide_up(tokens, inputs.scheduler.page_tokens) * inputs.scheduler.windows.size(),
            "Raise --num-gpu-blocks-override"};
  }
  if (options.kv_cache_memory_bytes) {
    return {*options.kv_cache_memory_bytes / inputs.page_bytes,
            "Raise --kv-cache-memory-bytes or VLLM_CPU_KVCACHE_SPACE, or use --kv-cache-dtype "
            "mxint8"};
  }
  return share_of_memory(
      options.gpu_memory_utilization.value_or(EngineOptions::kDefaultMemoryUtilization), inputs);
}

int fit_length(const EngineOptions& options, const KvBudgetInputs& inputs,
               const Allowance& allowance) {
  const size_t needed = most_pages(inputs.scheduler, inputs.wanted_length);
  if (needed <= allowance.pages) return inputs.wanted_length;
  const int tokens = longest_sequence(inputs.scheduler, static_cast<int64_t>(allowance.pages),
                                      inputs.wanted_length);
  if (tokens == 0) {
    throw Error("The KV cache has no room for even one page of {}. {}.",
                describe_bytes(inputs.page_bytes * inputs.scheduler.windows.size()),
                allowance.advice);
  }
  if (options.max_model_len.value_or(EngineOptions::kFitMemory) == EngineOptions::kFitMemory) {
    return tokens;
  }
  throw Error(
      "--max-model-len {} needs {} of KV cache, but the cache has {} ({} tokens). {}; or lower "
      "--max-model-len (-1 fits it to the cache).",
      inputs.wanted_length, describe_bytes(needed * inputs.page_bytes),
      describe_bytes(allowance.pages * inputs.page_bytes), tokens, allowance.advice);
}

}  // namespace

KvBudget choose_kv_budget(const EngineOptions& options, const KvBudgetInputs& inputs) {
  const Allowance allowance = find_allowance(options, inputs);
  const int length = fit_length(options, inputs, allowance);
  size_t pages = std::min<size_t>(allowance.pages, std::numeric_limits<PageId>::max());
  size_t idle_pages = pages;
  if (!options.num_gpu_blocks_override && !options.kv_cache_memory_bytes &&
      !options.gpu_memory_utilization) {
    idle_pages = std::min(pages, kMaxIdleCacheBytes / inputs.page_bytes);
    // More than this could never be in use.
    const size_t held_pages = most_pages(inputs.scheduler, length) * options.max_num_seqs;
    pages = std::min(pages, held_pages + idle_pages);
  }
  return {static_cast<int>(pages), static_cast<int>(idle_pages), length};
}

size_t with_reserve(size_t bytes) { return bytes + bounded_reserve(bytes / (kReserveParts - 1)); }

std::string describe_bytes(size_t bytes) {
  const auto amount = static_cast<double>(bytes);
  if (bytes >= kGiB) return fmt::format("{:.2f} GiB", amount / kGiB);
  if (bytes >= kMiB) return fmt::format("{:.1f} MiB", amount / kMiB);
  return fmt::format("{:.1f} KiB", amount / 1024);
}

}  // namespace tokenmill
