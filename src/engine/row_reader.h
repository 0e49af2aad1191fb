#pragma once

#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "engine/engine_config.h"
#include "engine/jobs/job.h"
#include "engine/worker.h"
#include "sampling/sampler.h"
#include "scheduler/schedule.h"

namespace tokenmill {

// Hands a step's logits, or states, to the jobs that they belong to, on all threads.
class RowReader {
 public:
  RowReader(const EngineConfig& config, ThreadPool& pool);

  // `worker` has been given the schedule's plan.
  void read_step(Worker& worker, const Schedule& schedule, const Sequences& sequences);
  // Lets those of the choices whose masks are ready sample the rows that they hold.
  void read_held(std::vector<Choice*> choices);

 private:
  struct Task {
    Sequences::Owner owner;
    int position = 0;
    TokenId input = 0;
  };

  void read_slice(std::span<const Task> tasks, std::span<float> values);

  size_t width_;
  ThreadPool& pool_;
  std::vector<Sampler> samplers_;  // One per thread.
  std::vector<Task> tasks_;        // One per logit row of the current step.
};

}  // namespace tokenmill
