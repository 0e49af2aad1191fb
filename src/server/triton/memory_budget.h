#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "engine/options/options.h"

namespace tokenmill::triton {

struct ModelSize {
  size_t fixed_bytes = 0;    // Weights and scratch.
  size_t token_bytes = 0;    // Of KV cache.
  size_t context_bytes = 0;  // The same for one full context.
};

// In bytes of everything: weights, scratch, KV cache and the engine's reserve.
struct MemoryNeed {
  size_t least = 0;
  size_t most = 0;                    // More would never be used.
  std::optional<double> utilization;  // The share of all memory that its options ask for.
};

MemoryNeed memory_need(const ModelSize& size, const EngineOptions& options);

struct MemoryGrant {
  size_t bytes = 0;         // The most that the model will take.
  size_t memory_limit = 0;  // Makes its engine take that much.
};

// A KV cache never changes its size, so a model's part is settled when it loads: what it needs, and
// an equal share of what is left once `others`, which may load later, have what they need.
// `taken` is what the loaded models were granted, of `usable`. With `keeps_room`, one more share is
// left for a model that nobody knows of yet. Nothing if the model does not fit.
std::optional<MemoryGrant> share_memory(size_t usable, size_t taken, const MemoryNeed& need,
                                        std::span<const MemoryNeed> others, bool keeps_room);

}  // namespace tokenmill::triton
