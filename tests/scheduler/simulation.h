#pragma once

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "scheduler/scheduler.h"

namespace tokenmill {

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

  explicit Simulation(const SchedulerConfig& config) : config_(config), scheduler_(config) {}

  void add(const NewSequence& sequence, int outputs);
  void abort(SequenceId id);
  const Schedule& step(const WorkLimit& limit = {}, const Guesser& guesser = {});
  void finish();

  bool is_live(SequenceId id) const { return live_.contains(id); }
  const Scheduler& scheduler() const { return scheduler_; }
  int resident_pages() const { return static_cast<int>(memory_.size()); }
  int computed_rows() const { return computed_rows_; }
  int accepted_guesses() const { return accepted_guesses_; }
  int rejected_guesses() const { return rejected_guesses_; }

 private:
  struct Live {
    std::vector<TokenId> tokens;
    std::vector<int> prefixes;  // Per position: equal only for equal salt and tokens so far.
    int outputs_left = 0;
    int next_logit = 0;
  };

  void extend(Live& live, int previous_prefix, TokenId token);
  void add_drafts(const Schedule& schedule, const Guesser& guesser);
  int& slot(const StepPlan& plan, const SequenceSpan& span, int position);
  void write_rows(const Schedule& schedule);
  void audit_pages(const Schedule& schedule);
  void audit_logit_rows(const Schedule& schedule);
  void advance(const ScheduledSequence& sequence);

  SchedulerConfig config_;
  Scheduler scheduler_;
  std::map<SequenceId, Live> live_;
  std::map<std::string, int> salts_;
  std::map<std::pair<int, TokenId>, int> prefixes_;
  std::map<PageId, std::vector<int>> memory_;
  int computed_rows_ = 0;
  int accepted_guesses_ = 0;
  int rejected_guesses_ = 0;
};

}  // namespace tokenmill
