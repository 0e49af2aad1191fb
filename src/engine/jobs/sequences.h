#pragma once

#include <span>
#include <unordered_map>

#include "engine/drafting/drafter.h"
#include "engine/request.h"
#include "scheduler/scheduler.h"

namespace tokenmill {

class Job;

// Gives jobs their sequences, and keeps the scheduler and any drafter in step about them.
class Sequences {
 public:
  struct Owner {
    Job* job = nullptr;
    int branch = 0;  // Which of the job's sequences it is.

    bool operator==(const Owner&) const = default;
  };

  Sequences(Scheduler& scheduler, Drafter* drafter) : scheduler_(scheduler), drafter_(drafter) {}

  const Owner& owner(SequenceId id) const { return owners_.at(id); }
  // With no job, if the sequence has been removed since its step was planned.
  Owner owner_if_any(SequenceId id) const { return owners_.contains(id) ? owner(id) : Owner(); }

  // The job's prompt, as branch 0.
  SequenceId start(Job& job, int branches, bool scores_prompt);
  SequenceId fork(SequenceId parent, int branch);
  void renumber(SequenceId id, int branch) { owners_.at(id).branch = branch; }
  // Takes all that a step gave the sequence, which may be nothing, and settles its draft.
  void extend(SequenceId id, std::span<const TokenId> tokens);
  void remove(SequenceId id);

 private:
  SequenceId enter(const Owner& owner);

  Scheduler& scheduler_;
  Drafter* drafter_;
  std::unordered_map<SequenceId, Owner> owners_;
  SequenceId last_id_ = 0;
};

}  // namespace tokenmill
