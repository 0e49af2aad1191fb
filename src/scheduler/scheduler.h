#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "plan/step_plan.h"
#include "scheduler/page_pool.h"
#include "scheduler/scheduler_config.h"
#include "scheduler/step_budget.h"

namespace tokenmill {

using SequenceId = uint64_t;

struct NewSequence {
  SequenceId id = 0;
  std::vector<TokenId> prompt;
  int64_t priority = 0;
  std::string cache_salt;
  bool scores_prompt = false;  // Needs the logits of every prompt position, not only the last.
};

struct ScheduledSequence {
  SequenceId id = 0;
  int logit_count = 0;    // Its last rows, this many, are among the plan's logit rows.
  int cached_tokens = 0;  // What the prefix cache supplied when it first ran.
  int draft_count = 0;    // Its last rows, this many, hold guesses.
};

struct Schedule {
  StepPlan plan;
  std::vector<ScheduledSequence> sequences;  // In step with plan.sequences.
};

struct SchedulerCounters {
  uint64_t preemptions = 0;
  uint64_t queried_tokens = 0;  // Looked up in the prefix cache, by sequences that first run.
  uint64_t cached_tokens = 0;
};

// Decides what each step computes, and in which pages. There is no prefill or decode phase: every
// sequence is some tokens behind, and a step spends its budget on catching up.
//
// A round is schedule(), running the plan, complete(), and then append() or remove() for each
// sequence that has caught up. Such a sequence may be given a draft before the plan runs. It then
// takes append() for as long as the tokens are the guessed ones, and once more.
class Scheduler {
 public:
  explicit Scheduler(const SchedulerConfig& config);

  // A sequence must never grow beyond what the whole pool holds.
  void add(NewSequence arrival);
  void append(SequenceId id, TokenId token);
  void remove(SequenceId id);

  // Never empty while there are sequences. The result lasts until the next call.
  const Schedule& schedule(const WorkLimit& limit = {});
  void complete();

  // Sets aside rows and pages that the scheduled step leaves over. Returns for how many tokens.
  int reserve_draft(SequenceId id, int wanted);
  // At most as many tokens as were reserved.
  void set_draft(SequenceId id, std::span<const TokenId> tokens);
  // Adds the drafts to the current schedule, each row with logits.
  void plan_drafts();

  // Idle pages beyond the limit. Free their memory before the next schedule().
  std::vector<PageId> trim() { return pool_.trim(); }

  std::span<const TokenId> tokens(SequenceId id) const { return sequences_.at(id).tokens; }
  std::span<const PageId> pages(SequenceId id) const { return sequences_.at(id).pages; }
  int running() const { return static_cast<int>(running_.size()); }
  int waiting() const { return static_cast<int>(waiting_.size()); }
  int held_pages() const { return pool_.held(); }
  const SchedulerCounters& counters() const { return counters_; }

 private:
  // Priority, then order of arrival. The lowest is served first and preempted last.
  using Rank = std::pair<int64_t, uint64_t>;

  struct Sequence {
    SequenceId id = 0;
    Rank rank;
    std::string cache_salt;
    std::vector<TokenId> tokens;
    int computed = 0;    // Tokens whose keys and values are in `pages`.
    int next_logit = 0;  // The first position whose logits are still needed.
    std::vector<PageId> pages;
    int published = 0;  // Leading pages that the prefix cache knows.
    bool has_run = false;
    int cached_tokens = 0;
    std::vector<TokenId> draft;  // Guesses at the next tokens, until append() settles them.

    int behind() const { return static_cast<int>(tokens.size()) - computed; }
  };

  int missing_pages(const Sequence& sequence) const;
  void grow_running();
  void preempt_last();
  void drop_pages(Sequence& sequence);
  void discard_draft(Sequence& sequence);
  void advance(Sequence& sequence, int rows);

  void clear_schedule();
  bool admit_next(StepBudget& budget);
  bool plan_chunk(Sequence& sequence, StepBudget& budget);
  void plan_rows(Sequence& sequence, int rows);

  PageKey key_of(const Sequence& sequence, std::span<const PageId> earlier_pages) const;
  std::vector<PageId> find_cached_prefix(const Sequence& sequence) const;
  void publish_pages(Sequence& sequence, int end_position);

  SchedulerConfig config_;
  PagePool pool_;
  std::unordered_map<SequenceId, Sequence> sequences_;
  std::map<Rank, Sequence*> waiting_;
  std::map<Rank, Sequence*> running_;
  uint64_t arrivals_ = 0;
  Schedule schedule_;
  int spare_rows_ = 0;  // Of the current step, for drafts.
  SchedulerCounters counters_;
};

}  // namespace tokenmill
