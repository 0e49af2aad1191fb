#pragma once

#include <string>

#include "base/json_fwd.h"
#include "cli/bench/client.h"
#include "cli/bench/serve_flags.h"

namespace tokenmill::bench {

// Adds the run's figures to `result`, and returns them as a summary to print. Every reply must
// have both token counts.
std::string report_load(const Load& load, const ReportOptions& options, Json& result);

// A line for each cause, the commonest first. Empty if no request failed.
std::string explain_failures(const Load& load);

}  // namespace tokenmill::bench
