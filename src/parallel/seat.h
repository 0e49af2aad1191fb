#pragma once

#include <chrono>
#include <cstddef>
#include <string>

#include "base/resources.h"
#include "parallel/layout.h"

namespace tokenmill::parallel {

// What a host decides for one of its ranks.
struct Seat {
  Layout layout;
  int rank = 0;
  ThreadChoice threads;
  bool has_own_cores = true;  // If not, it waits by sleeping.
  size_t host_memory = 0;     // What all of the host's ranks may use together.
  size_t stage_bytes = 0;     // The most that it passes to the next stage at a time.
  std::string own_address;    // For its links to other hosts.
  std::chrono::milliseconds timeout{};

  // For a child's command line.
  std::string to_text() const;
  // Throws Error.
  static Seat from_text(const std::string& text);
};

}  // namespace tokenmill::parallel
