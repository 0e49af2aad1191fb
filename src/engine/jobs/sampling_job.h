#pragma once

#include <optional>
#include <vector>

#include "engine/jobs/job.h"

namespace tokenmill {

// Samples one or more choices. They all read the prompt's last logits, and then each goes its own
// way, as the branch with its index.
class SamplingJob final : public Job {
 public:
  SamplingJob(RequestId id, Request request, EngineClock::time_point queued, Sequences& sequences,
              int vocab_size);

  const Choice* drafted_choice(int branch) const override;
  void prepare_row(int branch, std::span<const TokenId> draft, MaskWorkers& workers) override;
  void expect_row(int branch) override;
  void list_held(std::vector<Choice*>& held) override;
  void abort_choice(int choice, Updates& updates) override;

 private:
  struct Branch {
    Choice choice;
    std::optional<SequenceId> sequence;
    bool is_unsettled = false;
  };

  void read_output(int branch, const OutputRow& row, Sampler& sampler) override;
  void advance(EngineClock::time_point now, Updates& updates) override;
  void remove_sequences() override;

  void fork();
  void remove_sequence(Branch& branch);

  std::vector<Branch> branches_;
  bool is_forked_;  // Until then the first branch's sequence serves them all.
  bool has_prompt_logits_ = false;
};

}  // namespace tokenmill
