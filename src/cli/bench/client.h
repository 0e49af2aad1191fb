#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/progress.h"
#include "cli/bench/reply.h"

namespace tokenmill::bench {

struct Target {
  std::string url;
  std::vector<std::string> headers;  // Each as "Name: value".
  bool insecure = false;             // Takes any certificate.
};

struct Call {
  std::string body;
  double due = 0;  // Seconds from the start.
};

struct Load {
  std::vector<Reply> replies;  // In the order of the calls.
  double seconds = 0;
};

// The body of a successful GET. Throws Error.
std::string fetch(const Target& target);

// Posts each call when it is due, or as soon after as `max_concurrency` allows, from this thread.
Load send_calls(const Target& target, std::span<const Call> calls,
                std::optional<int> max_concurrency, Progress* progress = nullptr);

}  // namespace tokenmill::bench
