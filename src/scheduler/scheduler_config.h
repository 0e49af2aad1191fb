#pragma once

#include <limits>
#include <vector>

#include "plan/cache_shape.h"

namespace tokenmill {

struct SchedulerConfig {
  int pages = 0;
  int page_tokens = kPageTokenMultiple;
  // Pages that no sequence holds keep their memory, and any cached prefix, up to this many.
  int max_idle_pages = std::numeric_limits<int>::max();
  int max_sequences = 128;  // In one step.
  int max_step_rows = 512;
  bool prefix_caching = true;
  bool by_priority = false;  // Otherwise first come, first served.
  // The window of each cache group, or 0 for full attention. A model with no cache has no groups.
  std::vector<int> windows = {0};
  bool chunks_prompts = true;                          // Otherwise each must fit in a step.
  int max_adapters = std::numeric_limits<int>::max();  // In one step.
  int steps_in_flight = 1;  // As many as a pipeline has stages. They share the work evenly.
};

}  // namespace tokenmill
