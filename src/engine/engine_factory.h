#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <utility>

#include "backend/backend.h"
#include "base/thread_pool.h"
#include "engine/engine.h"
#include "engine/model_choice.h"

namespace tokenmill {

namespace parallel {
class Group;
}

// Loads the models, sizes the KV cache within the `memory_limit` bytes that the process may use,
// and logs what was chosen. `pool` must outlive the engine. The target model runs on `backend`, if
// there is one, which `options.isa` then does not affect. Throws Error.
std::unique_ptr<Engine> make_engine(const EngineOptions& options, const ModelChoice& models,
                                    ThreadPool& pool, size_t memory_limit,
                                    std::unique_ptr<Backend> backend = nullptr);

inline std::unique_ptr<Engine> make_engine(const EngineOptions& options,
                                           const std::filesystem::path& folder, ThreadPool& pool,
                                           size_t memory_limit,
                                           std::unique_ptr<Backend> backend = nullptr) {
  return make_engine(options, describe_models(options, folder), pool, memory_limit,
                     std::move(backend));
}

// The same on rank 0 of a group, whose other ranks load their shards meanwhile.
std::unique_ptr<Engine> make_engine(const EngineOptions& options, const ModelChoice& models,
                                    ThreadPool& pool,
                                    const std::shared_ptr<parallel::Group>& group);

// Packs the models as make_engine would, and waits until the packed-weight cache holds them.
void fill_weight_cache(const EngineOptions& options, const ModelChoice& models, ThreadPool& pool,
                       const Shard& shard = {});

}  // namespace tokenmill
