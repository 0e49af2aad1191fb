#pragma once

#include <array>
#include <string_view>

namespace tokenmill {

// What probes and scrapers call every few seconds, on vLLM's port or on Triton's. These need no
// key, and their successes are only debug lines in the log.
inline constexpr std::array<std::string_view, 6> kProbePaths = {
    "/health", "/ping", "/metrics", "/health/ready", "/v2/health/live", "/v2/health/ready"};

}  // namespace tokenmill
