#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>

#include "base/thread_pool.h"
#include "engine/engine.h"

namespace tokenmill {

struct EngineOptions;

// Loads the model in `folder`, sizes the KV cache within the `memory_limit` bytes that the process
// may use, and logs what was chosen. `pool` must outlive the engine. Throws Error.
std::unique_ptr<Engine> make_engine(const EngineOptions& options,
                                    const std::filesystem::path& folder, ThreadPool& pool,
                                    size_t memory_limit);

}  // namespace tokenmill
