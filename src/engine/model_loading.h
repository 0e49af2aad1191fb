#pragma once

#include <memory>
#include <string_view>

#include "backend/backend.h"
#include "backend/collectives.h"
#include "base/thread_pool.h"
#include "engine/kv_budget.h"
#include "engine/local_worker.h"
#include "engine/options/options.h"
#include "models/registry.h"

// From a model's config to a worker. Everything here throws Error.
namespace tokenmill {

// A model that has yet to get its KV cache.
struct ModelOnBackend {
  std::unique_ptr<Backend> backend;
  std::unique_ptr<Model> model;
  CacheSpec cache;
  StepLimits limits;
  bool pools = false;

  // Adds its memory, if `pages_each` of its pages go with each page of the budget.
  void count_in(KvBudgetInputs& inputs, int pages_each) const;
  std::unique_ptr<LocalWorker> into_worker(const KvBudget& budget, int pages_each) &&;
};

struct LoadSettings {
  std::string_view role;  // For the log.
  StepLimits limits;
  int page_tokens = 0;
  size_t memory_limit = 0;
  Collectives* collectives = nullptr;  // Set to load one rank's shard.
};

// The tokens in a page, for --block-size.
int page_tokens_for(const EngineOptions& options);

// Without a `backend`, it makes the one that the options ask for.
ModelOnBackend load_onto_backend(const EngineOptions& options, const ModelConfig& config,
                                 const LoadSettings& settings, ThreadPool& pool,
                                 std::unique_ptr<Backend> backend = nullptr);

// Packs the model as load_onto_backend would, and waits until the packed-weight cache holds it.
void pack_weights(const EngineOptions& options, const ModelConfig& config, ThreadPool& pool,
                  const Shard& shard = {});

}  // namespace tokenmill
