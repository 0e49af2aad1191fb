// How the scheduler chooses a step's rows.

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "base/rounding.h"
#include "scheduler/page_needs.h"
#include "scheduler/scheduler.h"

namespace tokenmill {

Schedule& Scheduler::schedule(const WorkLimit& limit, bool plans_in_flight) {
  plan_step(limit);
  while (schedule_.sequences.empty() && !plans_in_flight && may_preempt_for_waiting()) {
    preempt_last();
    plan_step(limit);
  }
  check(!schedule_.sequences.empty() || waiting_.empty() || !running_.empty(),
        "a step makes progress");
  spare_rows_ = config_.max_step_rows - static_cast<int>(schedule_.plan.tokens.size());
  return schedule_;
}

// Resting beams may be waiting for one of their own that cannot start until they make room.
bool Scheduler::may_preempt_for_waiting() const {
  if (waiting_.empty() || running_.empty()) return false;
  const Rank& first = waiting_.begin()->first;
  const Rank& last = running_.rbegin()->first;
  return std::tie(first.priority, first.arrival) <= std::tie(last.priority, last.arrival);
}

// Nothing is admitted until every running sequence catches up within this plan, and by then their
// pages are published. So a sequence never starts on a prefix that another is partway through.
void Scheduler::plan_step(const WorkLimit& limit) {
  clear_rows();
  schedule_.plan.page_copies.clear();

  // Preemption comes first, because a planned row may have published a page that it must fill.
  choose_ready();
  StepBudget budget(config_.max_step_rows, limit);
  for (Sequence* sequence : ready_) {
    if (sequence->behind() != 1) continue;
    budget.take_generating_row(sequence->computed);
    plan_rows(*sequence, 1);
  }
  for (Sequence* sequence : ready_) {
    if (sequence->behind() > 1 && !plan_chunk(*sequence, budget)) return;
  }
  admit_waiting(budget);
}

void Scheduler::clear_rows() {
  schedule_.sequences.clear();
  schedule_.plan.tokens.clear();
  schedule_.plan.sequences.clear();
  schedule_.plan.page_tables.clear();
  schedule_.plan.logit_rows.clear();
}

// Gives each the pages for its next rows, at the cost of the newest.
void Scheduler::choose_ready() {
  ready_.clear();
  int generating_left = divide_up(running(), config_.steps_in_flight);
  for (const auto& [rank, sequence] : running_) {
    if (std::ssize(ready_) == config_.max_sequences) return;
    if (sequence->rests() || (sequence->behind() == 1 && generating_left-- <= 0)) continue;
    while (sequence->pages.missing(sequence->computed, sequence->length()) > pool_.available()) {
      const bool is_last = running_.rbegin()->second == sequence;
      preempt_last();
      if (is_last) return;
    }
    sequence->pages.extend(sequence->computed, sequence->length(), schedule_.plan.page_copies);
    ready_.push_back(sequence);
  }
}

void Scheduler::preempt_last() {
  auto node = running_.extract(std::prev(running_.end()));
  Sequence& sequence = *node.mapped();
  sequence.pages.clear();
  sequence.computed = 0;
  sequence.draft.clear();
  if (!sequence.rests()) waiting_.insert(std::move(node));
  ++counters_.preemptions;
}

// In order, except that the base model's sequences pass those that wait for an adapter's place.
void Scheduler::admit_waiting(StepBudget& budget) {
  if (waiting_.empty()) return;
  int64_t seats = 0;
  for (const auto& [rank, sequence] : running_) seats += sequence->seats;
  bool awaits_adapter = false;
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    Sequence& sequence = *(next++)->second;
    if (std::ssize(ready_) == config_.max_sequences) return;
    if (seats >= config_.max_sequences && !sequence.has_run) return;
    if (sequence.adapter != kNoAdapter && !awaits_adapter) {
      const std::vector<AdapterId> adapters = running_adapters();
      awaits_adapter = std::ssize(adapters) == config_.max_adapters &&
                       !std::ranges::binary_search(adapters, sequence.adapter);
    }
    if (sequence.adapter != kNoAdapter && awaits_adapter) continue;
    if (!admit(sequence, budget) || !plan_chunk(sequence, budget)) return;
    seats += sequence.seats;
  }
}

// Starts a sequence only if all of it fits, since a part would only be preempted.
bool Scheduler::admit(Sequence& sequence, const StepBudget& budget) {
  if (!budget.allows_prompt_row(0)) return false;
  if (!config_.chunks_prompts && sequence.length() > budget.rows_left()) return false;
  // The cache holds no logits, so a prefix ends before the first position that needs them.
  const PageTables::Hit hit =
      sequence.contexts
          ? sequence.pages.find_cached({sequence.tokens, *sequence.contexts}, sequence.next_logit)
          : PageTables::Hit();
  if (most_pages(config_, sequence.length()) - hit.held_pages > pool_.available()) return false;
  if (!budget.allows_prompt_row(hit.tokens)) return false;

  sequence.pages.adopt(hit);
  sequence.computed = hit.tokens;
  sequence.pages.extend(sequence.computed, sequence.length(), schedule_.plan.page_copies);
  if (!std::exchange(sequence.has_run, true) && config_.prefix_caching) {
    sequence.cached_tokens = hit.tokens;
    counters_.queried_tokens += sequence.tokens.size();
    counters_.cached_tokens += hit.tokens;
  }
  running_.insert(waiting_.extract(sequence.rank));
  ready_.push_back(&sequence);
  return true;
}

// Returns whether the sequence catches up.
bool Scheduler::plan_chunk(Sequence& sequence, StepBudget& budget) {
  const int rows = budget.take_prompt_rows(sequence.computed, sequence.behind());
  if (rows > 0) plan_rows(sequence, rows);
  return rows == sequence.behind();
}

void Scheduler::plan_drafts() {
  const std::vector<ScheduledSequence> scheduled = schedule_.sequences;
  const std::vector<SequenceSpan> spans = schedule_.plan.sequences;
  clear_rows();
  for (size_t i = 0; i < scheduled.size(); ++i) {
    Sequence& sequence = sequences_.at(scheduled[i].id);
    check(sequence.draft.empty() || spans[i].row_count == sequence.behind(),
          "a draft follows the last known token");
    plan_rows(sequence, spans[i].row_count);
  }
}

// Plans `known_rows` of the sequence's tokens, and then its draft.
void Scheduler::plan_rows(Sequence& sequence, int known_rows) {
  StepPlan& plan = schedule_.plan;
  const int first_row = static_cast<int>(plan.tokens.size());
  const int draft_count = static_cast<int>(sequence.draft.size());
  const int rows = known_rows + draft_count;
  const int known_end = sequence.computed + known_rows;
  const int end = known_end + draft_count;
  plan.sequences.push_back({.first_row = first_row,
                            .row_count = rows,
                            .first_position = sequence.computed,
                            .adapter = sequence.adapter});
  sequence.pages.add_to(plan, plan.sequences.back(), end);
  plan.tokens.insert(plan.tokens.end(), sequence.tokens.begin() + sequence.computed,
                     sequence.tokens.begin() + known_end);
  plan.tokens.insert(plan.tokens.end(), sequence.draft.begin(), sequence.draft.end());
  const int logit_count = std::clamp(end - sequence.next_logit, 0, rows);
  for (int row = rows - logit_count; row < rows; ++row) plan.logit_rows.push_back(first_row + row);
  schedule_.sequences.push_back({sequence.id, logit_count, sequence.cached_tokens, draft_count});

  // Later sequences in this plan may read these pages: a back end caches all rows first.
  publish(sequence, known_end);
}

}  // namespace tokenmill
