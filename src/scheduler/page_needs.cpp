#include "scheduler/page_needs.h"

#include <algorithm>
#include <numeric>

#include "base/rounding.h"

namespace tokenmill {

int64_t most_pages(const SchedulerConfig& config, int length, int count, int shared_length) {
  const int64_t shared = shared_length / config.page_tokens;
  const int64_t whole = shared + count * (divide_up<int64_t>(length, config.page_tokens) - shared);
  int64_t pages = 0;
  for (const int window : config.windows) {
    // A step's rows and the window before them, which may start anywhere in a page.
    const int64_t positions = int64_t{window} - 1 + config.max_step_rows;
    const int64_t sliding = count * (divide_up<int64_t>(positions, config.page_tokens) + 1);
    pages += window == 0 ? whole : std::min(whole, sliding);
  }
  return pages;
}

int longest_sequence(const SchedulerConfig& config, int64_t pages, int limit) {
  if (most_pages(config, limit) <= pages) return limit;
  int fits = 0;
  for (int too_long = limit; too_long - fits > 1;) {
    const int middle = std::midpoint(fits, too_long);
    (most_pages(config, middle) <= pages ? fits : too_long) = middle;
  }
  return fits;
}

}  // namespace tokenmill
