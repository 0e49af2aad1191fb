#pragma once

#include <limits>

#include "plan/cache_shape.h"

namespace tokenmill {

struct SchedulerConfig {
  int pages = 0;
  int page_tokens = kPageTokenMultiple;
  // Pages that no sequence holds keep their memory, and any cached prefix, up to this many.
  int max_idle_pages = std::numeric_limits<int>::max();
  int max_sequences = 128;  // Running at once.
  int max_step_rows = 512;
  bool prefix_caching = true;
  bool by_priority = false;  // Otherwise first come, first served.
};

}  // namespace tokenmill
