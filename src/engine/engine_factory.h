#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>

#include "base/thread_pool.h"
#include "engine/engine.h"

namespace tokenmill {

class Backend;
struct EngineOptions;

// Loads the model in `folder`, sizes the KV cache within the `memory_limit` bytes that the process
// may use, and logs what was chosen. `pool` must outlive the engine. Throws Error.
std::unique_ptr<Engine> make_engine(const EngineOptions& options,
                                    const std::filesystem::path& folder, ThreadPool& pool,
                                    size_t memory_limit);

// The same on a back end of the caller's making, which `options.isa` then does not affect.
std::unique_ptr<Engine> make_engine(const EngineOptions& options,
                                    const std::filesystem::path& folder, ThreadPool& pool,
                                    size_t memory_limit, std::unique_ptr<Backend> backend);

// Throws Error unless the model in `draft_folder` can draft for the one in `folder`. It reads only
// their configs.
void check_draft_model(const EngineOptions& options, const std::filesystem::path& folder,
                       const std::filesystem::path& draft_folder);

// Packs the model and any draft model as make_engine would, and waits until the packed-weight cache
// holds them.
void fill_weight_cache(const EngineOptions& options, const std::filesystem::path& folder,
                       ThreadPool& pool);

}  // namespace tokenmill
