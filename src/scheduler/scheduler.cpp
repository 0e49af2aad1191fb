// A sequence's life between steps. planning.cpp has the choice of each step's rows.

#include "scheduler/scheduler.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "scheduler/page_needs.h"

namespace tokenmill {
namespace {

// Every text comes with its length, so no salt can pass for another context.
std::shared_ptr<const PageContexts> contexts_of(const NewSequence& arrival, uint64_t serial,
                                                const SchedulerConfig& config) {
  if (!config.prefix_caching && arrival.branches == 1) return nullptr;
  // Without caching, branches still find each other's pages after a preemption.
  const uint64_t owner = config.prefix_caching ? 0 : serial;
  PageContexts contexts{{0, fmt::format("{} {} {}:{}", owner, arrival.adapter,
                                        arrival.cache_salt.size(), arrival.cache_salt)}};
  for (const ContentMark& mark : arrival.marks) {
    contexts[mark.position / config.page_tokens] +=
        fmt::format("{} {}:{}", mark.position, mark.digest.size(), mark.digest);
  }
  return std::make_shared<const PageContexts>(std::move(contexts));
}

}  // namespace

Scheduler::Scheduler(SchedulerConfig config) : config_(std::move(config)), pool_(config_) {
  check(config_.max_sequences > 0 && config_.max_sequences <= config_.max_step_rows,
        "a step has a row for every running sequence");
}

void Scheduler::add(NewSequence arrival) {
  const int length = static_cast<int>(arrival.prompt.size());
  check(length > 0 && most_pages(config_, length) <= config_.pages,
        "a prompt has tokens and fits the pool");
  check(config_.chunks_prompts || length <= config_.max_step_rows, "a whole prompt fits a step");
  ++serial_;
  Sequence& sequence = insert({.id = arrival.id,
                               .rank = {config_.by_priority ? arrival.priority : 0, serial_},
                               .adapter = arrival.adapter,
                               .contexts = contexts_of(arrival, serial_, config_),
                               .tokens = std::move(arrival.prompt),
                               .next_logit = arrival.scores_prompt ? 0 : length - 1,
                               .pages = {pool_, config_},
                               .seats = arrival.branches});
  waiting_.emplace(sequence.rank, &sequence);
}

void Scheduler::fork(SequenceId parent, SequenceId child) {
  Sequence copy = sequences_.at(parent);
  check(copy.rests() && copy.draft.empty(), "only a resting sequence forks");
  const bool is_running = running_.contains(copy.rank);
  copy.id = child;
  copy.rank.branch = ++serial_;
  Sequence& sequence = insert(std::move(copy));
  if (is_running) running_.emplace(sequence.rank, &sequence);
}

Scheduler::Sequence& Scheduler::insert(Sequence&& sequence) {
  const SequenceId id = sequence.id;
  const auto [entry, is_new] = sequences_.emplace(id, std::move(sequence));
  check(is_new, "sequence ids are unique");
  return entry->second;
}

void Scheduler::append(SequenceId id, TokenId token) {
  Sequence& sequence = sequences_.at(id);
  sequence.next_logit = sequence.length();
  sequence.tokens.push_back(token);
  if (!running_.contains(sequence.rank)) waiting_.emplace(sequence.rank, &sequence);
  if (sequence.draft.empty() || sequence.draft.front() != token) return discard_draft(sequence);
  sequence.draft.erase(sequence.draft.begin());
  advance(sequence, 1);
}

void Scheduler::remove(SequenceId id) {
  const Rank rank = sequences_.at(id).rank;
  running_.erase(rank);
  waiting_.erase(rank);
  sequences_.erase(id);
}

void Scheduler::complete() {
  for (size_t i = 0; i < schedule_.sequences.size(); ++i) {
    const ScheduledSequence& scheduled = schedule_.sequences[i];
    advance(sequences_.at(scheduled.id),
            schedule_.plan.sequences[i].row_count - scheduled.draft_count);
  }
}

void Scheduler::advance(Sequence& sequence, int rows) {
  sequence.computed += rows;
  sequence.next_logit = std::max(sequence.next_logit, sequence.computed);
  if (sequence.rests()) sequence.seats = 1;
  publish(sequence, sequence.computed);
  sequence.pages.slide_to(sequence.computed);
}

void Scheduler::publish(Sequence& sequence, int end) {
  if (!sequence.contexts) return;
  sequence.pages.publish({sequence.tokens, *sequence.contexts}, sequence.computed, end);
}

// The pages return to the pool once the plan has run, so only in a pipeline can they cost a place.
int Scheduler::reserve_draft(SequenceId id, int wanted) {
  Sequence& sequence = sequences_.at(id);
  // The known rows count as written: others may share a page that they fill, and need it filled.
  const int known = sequence.length();
  int granted = std::min(wanted, spare_rows_);
  while (granted > 0 && sequence.pages.missing(known, known + granted) > pool_.available())
    --granted;
  sequence.pages.extend(known, known + granted, schedule_.plan.page_copies);
  spare_rows_ -= granted;
  return granted;
}

void Scheduler::set_draft(SequenceId id, std::span<const TokenId> tokens) {
  sequences_.at(id).draft.assign(tokens.begin(), tokens.end());
}

// Rows of wrong guesses stay in the last page, past `computed`, until they are overwritten.
void Scheduler::discard_draft(Sequence& sequence) {
  sequence.draft.clear();
  sequence.pages.cut_at(sequence.computed);
}

// Branches beyond the limit hold pages, but wait for a seat.
int Scheduler::running() const {
  return std::min(static_cast<int>(running_.size()), config_.max_sequences);
}

std::vector<AdapterId> Scheduler::adapters_in(const Queue& queue) {
  std::vector<AdapterId> adapters;
  for (const auto& [rank, sequence] : queue) {
    if (sequence->adapter == kNoAdapter) continue;
    const auto place = std::ranges::lower_bound(adapters, sequence->adapter);
    if (place == adapters.end() || *place != sequence->adapter) {
      adapters.insert(place, sequence->adapter);
    }
  }
  return adapters;
}

}  // namespace tokenmill
