#include "scheduler/scheduler.h"

#include <algorithm>

#include "base/error.h"
#include "base/rounding.h"

namespace tokenmill {

Scheduler::Scheduler(const SchedulerConfig& config)
    : config_(config), pool_(config.pages, config.max_idle_pages) {
  check(config.max_sequences > 0 && config.max_sequences <= config.max_step_rows,
        "a step has a row for every running sequence");
}

void Scheduler::add(NewSequence arrival) {
  const int length = static_cast<int>(arrival.prompt.size());
  check(length > 0 && divide_up(length, config_.page_tokens) <= config_.pages,
        "a prompt has tokens and fits the pool");
  Sequence sequence{.id = arrival.id,
                    .rank = {config_.by_priority ? arrival.priority : 0, arrivals_++},
                    .cache_salt = std::move(arrival.cache_salt),
                    .tokens = std::move(arrival.prompt),
                    .next_logit = arrival.scores_prompt ? 0 : length - 1};
  const auto [entry, is_new] = sequences_.emplace(arrival.id, std::move(sequence));
  check(is_new, "sequence ids are unique");
  waiting_.emplace(entry->second.rank, &entry->second);
}

void Scheduler::append(SequenceId id, TokenId token) {
  Sequence& sequence = sequences_.at(id);
  sequence.tokens.push_back(token);
  if (sequence.draft.empty() || sequence.draft.front() != token) return discard_draft(sequence);
  sequence.draft.erase(sequence.draft.begin());
  advance(sequence, 1);
}

void Scheduler::remove(SequenceId id) {
  Sequence& sequence = sequences_.at(id);
  drop_pages(sequence);
  running_.erase(sequence.rank);
  waiting_.erase(sequence.rank);
  sequences_.erase(id);
}

// Nothing is admitted until every running sequence catches up within this plan, and by then their
// pages are published. So a sequence never starts on a prefix that another is partway through.
const Schedule& Scheduler::schedule(const WorkLimit& limit) {
  clear_schedule();

  // Preemption comes first, because a planned row may have published a page that it must fill.
  grow_running();
  StepBudget budget(config_.max_step_rows, limit);
  for (const auto& [rank, sequence] : running_) {
    if (sequence->behind() != 1) continue;
    budget.take_generating_row(sequence->computed);
    plan_rows(*sequence, 1);
  }
  bool caught_up = true;
  for (const auto& [rank, sequence] : running_) {
    if (caught_up && sequence->behind() > 1) caught_up = plan_chunk(*sequence, budget);
  }
  while (caught_up && !waiting_.empty()) caught_up = admit_next(budget);

  check(sequences_.empty() || !schedule_.sequences.empty(), "a step makes progress");
  spare_rows_ = config_.max_step_rows - static_cast<int>(schedule_.plan.tokens.size());
  return schedule_;
}

void Scheduler::complete() {
  for (size_t i = 0; i < schedule_.sequences.size(); ++i) {
    const ScheduledSequence& scheduled = schedule_.sequences[i];
    advance(sequences_.at(scheduled.id),
            schedule_.plan.sequences[i].row_count - scheduled.draft_count);
  }
}

// The pages return to the pool before the next schedule(), so they cost nobody a place.
int Scheduler::reserve_draft(SequenceId id, int wanted) {
  Sequence& sequence = sequences_.at(id);
  const auto room = [&] {
    return static_cast<int>(sequence.pages.size() * config_.page_tokens - sequence.tokens.size());
  };
  wanted = std::min(wanted, spare_rows_);
  while (room() < wanted && pool_.available() > 0) sequence.pages.push_back(pool_.allocate());
  const int granted = std::min(wanted, room());
  spare_rows_ -= granted;
  return granted;
}

void Scheduler::set_draft(SequenceId id, std::span<const TokenId> tokens) {
  Sequence& sequence = sequences_.at(id);
  check(sequence.tokens.size() + tokens.size() <= sequence.pages.size() * config_.page_tokens,
        "a draft has pages");
  sequence.draft.assign(tokens.begin(), tokens.end());
}

void Scheduler::plan_drafts() {
  const std::vector<ScheduledSequence> scheduled = schedule_.sequences;
  const std::vector<SequenceSpan> spans = schedule_.plan.sequences;
  clear_schedule();
  for (size_t i = 0; i < scheduled.size(); ++i) {
    Sequence& sequence = sequences_.at(scheduled[i].id);
    check(sequence.draft.empty() || spans[i].row_count == sequence.behind(),
          "a draft follows the last known token");
    plan_rows(sequence, spans[i].row_count);
  }
}

void Scheduler::advance(Sequence& sequence, int rows) {
  sequence.computed += rows;
  sequence.next_logit = std::max(sequence.next_logit, sequence.computed);
  publish_pages(sequence, sequence.computed);
}

// Rows of wrong guesses stay in the last page, past `computed`, until they are overwritten.
void Scheduler::discard_draft(Sequence& sequence) {
  sequence.draft.clear();
  while (std::ssize(sequence.pages) > divide_up(sequence.computed, config_.page_tokens)) {
    pool_.drop(sequence.pages.back());
    sequence.pages.pop_back();
  }
}

void Scheduler::clear_schedule() {
  schedule_.sequences.clear();
  schedule_.plan.tokens.clear();
  schedule_.plan.sequences.clear();
  schedule_.plan.page_tables.clear();
  schedule_.plan.logit_rows.clear();
}

int Scheduler::missing_pages(const Sequence& sequence) const {
  return static_cast<int>(divide_up(sequence.tokens.size(), config_.page_tokens) -
                          sequence.pages.size());
}

// A running sequence holds pages for all its tokens, so only a new token can need another.
void Scheduler::grow_running() {
  for (const auto& [rank, sequence] : running_) {
    if (missing_pages(*sequence) == 0) continue;
    while (pool_.available() == 0) {
      const bool is_last = running_.rbegin()->second == sequence;
      preempt_last();
      if (is_last) return;
    }
    sequence->pages.push_back(pool_.allocate());
  }
}

void Scheduler::preempt_last() {
  auto node = running_.extract(std::prev(running_.end()));
  drop_pages(*node.mapped());
  waiting_.insert(std::move(node));
  ++counters_.preemptions;
}

void Scheduler::drop_pages(Sequence& sequence) {
  std::for_each(sequence.pages.rbegin(), sequence.pages.rend(),
                [&](PageId page) { pool_.drop(page); });
  sequence.pages.clear();
  sequence.published = 0;
  sequence.computed = 0;
}

// Starts the first waiting sequence if all of it fits, since a part would only be preempted.
// Returns whether it catches up in this step.
bool Scheduler::admit_next(StepBudget& budget) {
  if (running() == config_.max_sequences || !budget.allows_prompt_row(0)) return false;
  Sequence& sequence = *waiting_.begin()->second;
  std::vector<PageId> cached = find_cached_prefix(sequence);
  const int cached_tokens = static_cast<int>(cached.size()) * config_.page_tokens;
  const auto shared = std::ranges::count_if(cached, [&](PageId p) { return pool_.is_held(p); });
  if (missing_pages(sequence) - shared > pool_.available()) return false;
  if (!budget.allows_prompt_row(cached_tokens)) return false;

  for (const PageId page : cached) pool_.share(page);
  sequence.published = static_cast<int>(cached.size());
  sequence.computed = cached_tokens;
  sequence.pages = std::move(cached);
  while (missing_pages(sequence) > 0) sequence.pages.push_back(pool_.allocate());
  if (!std::exchange(sequence.has_run, true) && config_.prefix_caching) {
    sequence.cached_tokens = cached_tokens;
    counters_.queried_tokens += sequence.tokens.size();
    counters_.cached_tokens += cached_tokens;
  }
  running_.insert(waiting_.extract(waiting_.begin()));
  return plan_chunk(sequence, budget);
}

// Returns whether the sequence catches up.
bool Scheduler::plan_chunk(Sequence& sequence, StepBudget& budget) {
  const int rows = budget.take_prompt_rows(sequence.computed, sequence.behind());
  if (rows > 0) plan_rows(sequence, rows);
  return rows == sequence.behind();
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
                            .table_offset = static_cast<int32_t>(plan.page_tables.size())});
  plan.tokens.insert(plan.tokens.end(), sequence.tokens.begin() + sequence.computed,
                     sequence.tokens.begin() + known_end);
  plan.tokens.insert(plan.tokens.end(), sequence.draft.begin(), sequence.draft.end());
  plan.page_tables.insert(plan.page_tables.end(), sequence.pages.begin(),
                          sequence.pages.begin() + divide_up(end, config_.page_tokens));
  const int logit_count = std::clamp(end - sequence.next_logit, 0, rows);
  for (int row = rows - logit_count; row < rows; ++row) plan.logit_rows.push_back(first_row + row);
  schedule_.sequences.push_back({sequence.id, logit_count, sequence.cached_tokens, draft_count});

  // Later sequences in this plan may read these pages: a back end caches all rows first.
  publish_pages(sequence, known_end);
}

// The key of the page that follows `earlier_pages`.
PageKey Scheduler::key_of(const Sequence& sequence, std::span<const PageId> earlier_pages) const {
  const auto tokens = std::span(sequence.tokens)
                          .subspan(earlier_pages.size() * config_.page_tokens, config_.page_tokens);
  if (earlier_pages.empty()) return {.salt = sequence.cache_salt, .tokens = tokens};
  return {.previous = earlier_pages.back(), .tokens = tokens};
}

// The cache holds no logits, so the prefix ends before the first position that needs them.
std::vector<PageId> Scheduler::find_cached_prefix(const Sequence& sequence) const {
  std::vector<PageId> pages;
  while (std::ssize(pages) < sequence.next_logit / config_.page_tokens) {
    const std::optional<PageId> page = pool_.find(key_of(sequence, pages));
    if (!page) break;
    pages.push_back(*page);
  }
  return pages;
}

// Enters the pages that are full at `end_position` into the prefix cache. One that is there already
// replaces the sequence's own once that is written, so equal prefixes end up on equal page ids.
void Scheduler::publish_pages(Sequence& sequence, int end_position) {
  if (!config_.prefix_caching) return;
  for (; sequence.published < end_position / config_.page_tokens; ++sequence.published) {
    const PageKey key = key_of(sequence, std::span(sequence.pages).first(sequence.published));
    PageId& own = sequence.pages[sequence.published];
    const std::optional<PageId> twin = pool_.find(key);
    if (!twin) {
      pool_.publish(key, own);
      continue;
    }
    if (sequence.published >= sequence.computed / config_.page_tokens) return;
    pool_.share(*twin);
    pool_.drop(std::exchange(own, *twin));
  }
}

}  // namespace tokenmill
