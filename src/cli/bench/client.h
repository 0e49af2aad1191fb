#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/progress.h"
#include "cli/client/reply.h"
#include "cli/client/transfer.h"

namespace tokenmill::bench {

struct Call {
  std::string body;
  double due = 0;  // Seconds from the start.
};

struct Load {
  std::vector<Reply> replies;  // In the order of the calls.
  double seconds = 0;
};

// Posts each call when it is due, or as soon after as `max_concurrency` allows, from this thread.
Load send_calls(const Target& target, std::span<const Call> calls,
                std::optional<int> max_concurrency, Progress* progress = nullptr);

}  // namespace tokenmill::bench
