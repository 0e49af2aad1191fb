#include "engine/jobs/pooling_job.h"

#include <utility>

#include "base/error.h"
#include "sampling/row_kernels.h"

namespace tokenmill {

PoolingJob::PoolingJob(RequestId id, Request request, EngineClock::time_point queued,
                       Sequences& sequences, PooledRows rows)
    : Job(id, std::move(request), queued, sequences),
      rows_(rows),
      sequence_(sequences.start(*this, 1, rows != PooledRows::last)) {}

void PoolingJob::read_output(int /*branch*/, const OutputRow& row, Sampler& /*sampler*/) {
  if (!all_finite(row.values)) throw Error("The model produced states that are NaN or infinite.");
  rows_read_ = row.position;
  if (rows_ != PooledRows::mean) {
    states_.insert(states_.end(), row.values.begin(), row.values.end());
    return;
  }
  sums_.resize(row.values.size());
  for (size_t i = 0; i < sums_.size(); ++i) sums_[i] += row.values[i];
}

void PoolingJob::advance(EngineClock::time_point /*now*/, Updates& updates) {
  if (rows_read_ < prompt_length()) return;
  for (const double sum : sums_) states_.push_back(static_cast<float>(sum / rows_read_));
  report(0, {.pooled = std::move(states_), .finish_reason = FinishReason::stop}, updates);
}

}  // namespace tokenmill
