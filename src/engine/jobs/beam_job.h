#pragma once

#include <optional>
#include <vector>

#include "engine/jobs/job.h"

namespace tokenmill {

// Beam search as vLLM defines it. Each round extends every beam by its best 2 * width tokens;
// those that stop retire, and the best `width` of the others go on.
//
// Each beam is a sequence that rests until all have their logits, so a round may span any number of
// steps, and a preempted beam holds up the others without changing the result.
class BeamJob final : public Job {
 public:
  BeamJob(RequestId id, Request request, EngineClock::time_point queued, Sequences& sequences);

 private:
  static constexpr int kNoStep = -1;

  // Outputs form a tree, in which each step names the one before.
  struct Step {
    int previous = kNoStep;
    Sample sample;
  };

  struct Beam {
    SequenceId sequence = 0;
    LogitRules rules;
    int last_step = kNoStep;
    double logprob = 0;
    std::vector<Sample> continuations;  // Empty until this round's logits are read.
  };

  struct Extension {
    int beam = 0;
    Sample* sample = nullptr;
    double logprob = 0;
  };

  struct Result {
    int last_step = kNoStep;
    double score = 0;
    RequestUpdate ending;
  };

  void read_output(int branch, const OutputRow& row, Sampler& sampler) override;
  void advance(EngineClock::time_point now, Updates& updates) override;
  void remove_sequences() override;

  double score(double logprob, int outputs) const;
  int add_step(const Extension& extension);
  void retire(const Extension& extension, int outputs, RequestUpdate ending);
  std::vector<Extension> choose_survivors();
  bool can_improve(double logprob) const;
  void regrow(const std::vector<Extension>& survivors);
  RequestUpdate describe(Result result) const;

  const BeamSearchParams params_;
  int outputs_ = 0;  // Of each beam.
  std::vector<Beam> beams_;
  std::vector<Step> steps_;
  std::vector<Result> results_;  // Best first, and no more than there are choices.
};

}  // namespace tokenmill
