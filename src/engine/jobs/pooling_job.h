#pragma once

#include <vector>

#include "engine/engine_config.h"
#include "engine/jobs/job.h"

namespace tokenmill {

// Runs a prompt for its states, and generates nothing.
class PoolingJob final : public Job {
 public:
  PoolingJob(RequestId id, Request request, EngineClock::time_point queued, Sequences& sequences,
             PooledRows rows);

  // A mean then has one order of summation, whatever the chunks.
  bool is_read_in_order(int /*position*/) const override { return true; }

 private:
  void read_output(int branch, const OutputRow& row, Sampler& sampler) override;
  void advance(EngineClock::time_point now, Updates& updates) override;
  void remove_sequences() override { sequences().remove(sequence_); }

  PooledRows rows_;
  SequenceId sequence_;
  int rows_read_ = 0;  // Up to and including the last that was read.
  std::vector<double> sums_;
  std::vector<float> states_;
};

}  // namespace tokenmill
