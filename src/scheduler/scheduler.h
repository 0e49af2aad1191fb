#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "scheduler/page_pool.h"
#include "scheduler/page_tables.h"
#include "scheduler/schedule.h"
#include "scheduler/scheduler_config.h"
#include "scheduler/step_budget.h"

namespace tokenmill {

// Decides what each step computes, and in which pages. There is no prefill or decode phase: every
// sequence is some tokens behind, and a step spends its budget on catching up.
//
// A round is schedule(), running the plan, and complete(). A sequence that has caught up then rests
// until append() gives it a token, which may be rounds later. One that is about to catch up may be
// given a draft before the plan runs. It then takes append() for as long as the tokens are the
// guessed ones, and once more; or else discard_draft().
//
// Plans run in the order of their rounds, and a page is written and read only by plans. So a round
// may be completed while its plan is still on its way through a pipeline.
class Scheduler {
 public:
  explicit Scheduler(SchedulerConfig config);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  // A sequence must never grow beyond what the whole pool holds.
  void add(NewSequence arrival);
  // `parent` rests, and so does `child`, on the same pages.
  void fork(SequenceId parent, SequenceId child);
  void append(SequenceId id, TokenId token);
  void remove(SequenceId id);

  // Empty only if all sequences rest, or wait for older ones that do. Lasts until the next call.
  // With `plans_in_flight`, some rest only until those return, and so need not make room.
  Schedule& schedule(const WorkLimit& limit = {}, bool plans_in_flight = false);
  void complete();

  // Sets aside rows and pages that the scheduled step leaves over. Returns for how many tokens.
  int reserve_draft(SequenceId id, int wanted);
  // At most as many tokens as were reserved.
  void set_draft(SequenceId id, std::span<const TokenId> tokens);
  // Adds the drafts to the current schedule, each row with logits.
  void plan_drafts();
  void discard_draft(SequenceId id) { discard_draft(sequences_.at(id)); }

  // Idle pages beyond the limit. Free their memory before the next schedule().
  std::vector<PageId> trim() { return pool_.trim(); }
  void reset_prefix_cache() { pool_.unpublish_all(); }

  std::span<const TokenId> tokens(SequenceId id) const { return sequences_.at(id).tokens; }
  const PageTables& pages(SequenceId id) const { return sequences_.at(id).pages; }
  int running() const;
  int waiting() const { return static_cast<int>(sequences_.size()) - running(); }
  std::vector<AdapterId> running_adapters() const { return adapters_in(running_); }
  std::vector<AdapterId> waiting_adapters() const { return adapters_in(waiting_); }
  const PagePool& pool() const { return pool_; }
  const SchedulerCounters& counters() const { return counters_; }

 private:
  // The lowest is served first and preempted last.
  struct Rank {
    int64_t priority = 0;
    uint64_t arrival = 0;
    uint64_t branch = 0;

    auto operator<=>(const Rank&) const = default;
  };

  struct Sequence {
    SequenceId id = 0;
    Rank rank;
    AdapterId adapter = kNoAdapter;
    std::shared_ptr<const PageContexts> contexts;  // Null if it has no use for the prefix cache.
    std::vector<TokenId> tokens;
    int computed = 0;    // Tokens whose keys and values are in `pages`.
    int next_logit = 0;  // The first position whose logits are still needed.
    PageTables pages;
    int seats = 1;  // What it counts for against max_sequences.
    bool has_run = false;
    int cached_tokens = 0;
    std::vector<TokenId> draft;  // Guesses at the next tokens, until append() settles them.

    int length() const { return static_cast<int>(tokens.size()); }
    int behind() const { return length() - computed; }
    bool rests() const { return next_logit == length(); }
  };

  using Queue = std::map<Rank, Sequence*>;

  static std::vector<AdapterId> adapters_in(const Queue& queue);
  Sequence& insert(Sequence&& sequence);
  void advance(Sequence& sequence, int rows);
  void discard_draft(Sequence& sequence);
  void publish(Sequence& sequence, int end);

  void plan_step(const WorkLimit& limit);
  void clear_rows();
  void choose_ready();
  void preempt_last();
  bool may_preempt_for_waiting() const;
  void admit_waiting(StepBudget& budget);
  bool admit(Sequence& sequence, const StepBudget& budget);
  bool plan_chunk(Sequence& sequence, StepBudget& budget);
  void plan_rows(Sequence& sequence, int known_rows);

  SchedulerConfig config_;
  PagePool pool_;
  std::unordered_map<SequenceId, Sequence> sequences_;
  Queue running_;  // These hold pages.
  Queue waiting_;  // These need rows. One that was preempted while it rested is in neither queue.
  uint64_t serial_ = 0;
  std::vector<Sequence*> ready_;  // The running ones that the current step may plan.
  Schedule schedule_;
  int spare_rows_ = 0;  // Of the current step, for drafts.
  SchedulerCounters counters_;
};

}  // namespace tokenmill
