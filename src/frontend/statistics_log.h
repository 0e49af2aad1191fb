#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <thread>

#include "engine/engine_loop.h"

namespace tokenmill {

// The log line for the time between two readings, or nothing if the engine was idle throughout.
std::optional<std::string> describe_interval(const EngineStatistics& before,
                                             const EngineStatistics& after,
                                             std::chrono::duration<double> elapsed);

// Logs that line every ten seconds until the thread is destroyed.
std::jthread start_statistics_log(const EngineLoop& engine);

}  // namespace tokenmill
