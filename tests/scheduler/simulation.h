#pragma once

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "scheduler/scheduler.h"

namespace tokenmill {

// What a simulated sequence does once it has caught up.
struct Habits {
  int rest_steps = 0;    // Before each token, as for a slow mask.
  bool is_beam = false;  // Its branches wait for each other, and one replaces another each round.
};

// Drives a scheduler as the engine does, over pages that record whose prefix each slot holds.
// Every step is audited, and a fault throws std::logic_error.
class Simulation {
 public:
  struct Guesses {
    int wanted = 0;
    int right = 0;  // Those before the one that is wrong.
  };
  // Asked about each sequence that catches up in a step.
  using Guesser = std::function<Guesses()>;

  // Branches take ids from this one on.
  static constexpr SequenceId kFirstBranch = 1000;

  explicit Simulation(const SchedulerConfig& config) : config_(config), scheduler_(config) {}

  void add(const NewSequence& sequence, int outputs, const Habits& habits = {});
  void abort(SequenceId id);
  void reset_prefix_cache();
  const Schedule& step(const WorkLimit& limit = {}, const Guesser& guesser = {});
  void finish();

  bool is_live(SequenceId id) const { return live_.contains(id); }
  const Scheduler& scheduler() const { return scheduler_; }
  int resident_pages() const { return static_cast<int>(memory_.size()); }
  int computed_rows() const { return computed_rows_; }
  int copied_pages() const { return copied_pages_; }
  int accepted_guesses() const { return accepted_guesses_; }
  int rejected_guesses() const { return rejected_guesses_; }

 private:
  struct Live {
    SequenceId family = 0;
    AdapterId adapter = kNoAdapter;
    Habits habits;
    std::vector<TokenId> tokens;
    std::vector<int> prefixes;  // Per position: equal only if all that decides its keys is.
    int outputs_left = 0;
    int next_logit = 0;
    int forks_left = 0;
    int steps_rested = 0;

    bool rests() const { return next_logit == std::ssize(tokens); }
  };

  using Slot = std::pair<int, int>;  // A prefix and a cache group.

  int prefix_after(int prefix, const std::string& addition);
  void extend(Live& live, TokenId token);
  void add_drafts(const Schedule& schedule, const Guesser& guesser);
  Slot& slot(const StepPlan& plan, const SequenceSpan& span, int group, int position);
  void write_rows(const Schedule& schedule);
  void audit_limits(const Schedule& schedule) const;
  void audit_pages(const Schedule& schedule, int group);
  void audit_logit_rows(const Schedule& schedule);
  void settle_draft(const ScheduledSequence& sequence);
  void wake(SequenceId id);
  SequenceId fork(SequenceId parent);
  void append(SequenceId id, TokenId token);

  SchedulerConfig config_;
  Scheduler scheduler_;
  std::map<SequenceId, Live> live_;
  std::map<std::pair<int, std::string>, int> prefixes_;
  std::map<PageId, std::vector<Slot>> memory_;
  SequenceId next_branch_ = kFirstBranch;
  bool was_reset_ = false;
  int computed_rows_ = 0;
  int copied_pages_ = 0;
  int accepted_guesses_ = 0;
  int rejected_guesses_ = 0;
};

}  // namespace tokenmill
