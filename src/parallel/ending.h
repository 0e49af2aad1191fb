#pragma once

#include <functional>
#include <string>

namespace tokenmill::parallel {

// How a group of ranks has ended.
struct Ending {
  bool is_failure = false;
  std::string reason;
};

using EndListener = std::function<void(const Ending&)>;

}  // namespace tokenmill::parallel
