#include "engine/step_pacer.h"

#include <algorithm>

namespace tokenmill {

void StepPacer::record(const StepPlan& plan, Duration time) {
  // A step with few prompt rows is bound by memory, and says little about what a chunk costs.
  const size_t prompt_rows = plan.tokens.size() - plan.sequences.size();
  if (prompt_rows < kMinPromptRows / 2) return;
  if (!plan.images.empty()) return;  // Nor does the time of a vision tower.

  int64_t work = 0;
  for (const SequenceSpan& span : plan.sequences) {
    for (int row = 0; row < span.row_count; ++row) {
      work += limit_.work_at(span.first_position + row);
    }
  }
  const double speedup = kTargetTime / std::max<Duration>(time, std::chrono::microseconds(1));
  const auto affordable = static_cast<int64_t>(static_cast<double>(work) * speedup);
  // Believe a slow step at once, and a fast one by halves.
  const bool rises = limit_.total > 0 && affordable > limit_.total;
  limit_.total = rises ? (limit_.total + affordable) / 2 : affordable;
}

// A layer of width w multiplies about 12 w^2 weights per row, and 2 w values per attended position
// at about half the speed.
int estimate_row_work(const CacheShape& shape) { return 3 * shape.query_heads * shape.head_width; }

}  // namespace tokenmill
