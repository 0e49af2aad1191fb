#include "scheduler/simulation.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/rounding.h"

namespace tokenmill {

void Simulation::add(const NewSequence& sequence, int outputs, const Habits& habits) {
  const int length = static_cast<int>(sequence.prompt.size());
  Live& live = live_[sequence.id] = {.family = sequence.id,
                                     .adapter = sequence.adapter,
                                     .habits = habits,
                                     .tokens = sequence.prompt,
                                     .outputs_left = outputs,
                                     .next_logit = sequence.scores_prompt ? 0 : length - 1,
                                     .forks_left = sequence.branches - 1};
  int prefix = prefix_after(-2 - sequence.adapter, sequence.cache_salt);
  for (int position = 0; position < length; ++position) {
    for (const ContentMark& mark : sequence.marks) {
      if (mark.position == position) prefix = prefix_after(prefix, "mark " + mark.digest);
    }
    prefix =
        live.prefixes.emplace_back(prefix_after(prefix, std::to_string(live.tokens[position])));
  }
  scheduler_.add(sequence);
}

void Simulation::abort(SequenceId id) {
  live_.erase(id);
  scheduler_.remove(id);
  for (const PageId page : scheduler_.trim()) memory_.erase(page);
  check(resident_pages() - scheduler_.pool().held() <= config_.max_idle_pages,
        "idle pages stay within their limit");
  check(!live_.empty() || scheduler_.pool().held() == 0, "no page leaks");
}

void Simulation::reset_prefix_cache() {
  scheduler_.reset_prefix_cache();
  was_reset_ = true;
  check(!live_.empty() || scheduler_.pool().prefixes().size() == 0, "no prefix leaks");
}

const Schedule& Simulation::step(const WorkLimit& limit, const Guesser& guesser) {
  const Schedule& schedule = scheduler_.schedule(limit);
  if (guesser) add_drafts(schedule, guesser);
  audit_limits(schedule);
  write_rows(schedule);
  for (int group = 0; group < std::ssize(config_.windows); ++group) audit_pages(schedule, group);
  audit_logit_rows(schedule);
  scheduler_.complete();
  for (const ScheduledSequence& sequence : schedule.sequences) settle_draft(sequence);

  std::vector<SequenceId> ids;
  ids.reserve(live_.size());
  for (const auto& [id, live] : live_) ids.push_back(id);
  for (const SequenceId id : ids) {
    if (is_live(id) && live_.at(id).rests()) wake(id);
  }
  return schedule;
}

void Simulation::finish() {
  for (int steps = 0; !live_.empty(); ++steps) {
    check(steps < 100'000, "every sequence finishes");
    step();
  }
}

int Simulation::prefix_after(int prefix, const std::string& addition) {
  return prefixes_.try_emplace({prefix, addition}, 1 + std::ssize(prefixes_)).first->second;
}

void Simulation::extend(Live& live, TokenId token) {
  live.tokens.push_back(token);
  live.prefixes.push_back(prefix_after(live.prefixes.back(), std::to_string(token)));
}

// A draft counts as a part of its sequence until it is settled, so that the audits cover it.
void Simulation::add_drafts(const Schedule& schedule, const Guesser& guesser) {
  for (size_t i = 0; i < schedule.sequences.size(); ++i) {
    const SequenceId id = schedule.sequences[i].id;
    const SequenceSpan& span = schedule.plan.sequences[i];
    Live& live = live_.at(id);
    if (span.first_position + span.row_count < std::ssize(live.tokens)) continue;
    if (live.forks_left > 0 || live.habits.is_beam) continue;
    const auto [wanted, right] = guesser();
    std::vector<TokenId> draft(
        scheduler_.reserve_draft(id, std::min(wanted, live.outputs_left - 1)), live.tokens.back());
    if (right < std::ssize(draft)) ++draft[right];
    scheduler_.set_draft(id, draft);
    for (const TokenId token : draft) extend(live, token);
  }
  scheduler_.plan_drafts();
}

Simulation::Slot& Simulation::slot(const StepPlan& plan, const SequenceSpan& span, int group,
                                   int position) {
  const PageId page = plan.page_tables.at(span.table_of(group) + position / config_.page_tokens);
  check(page >= 0 && page < config_.pages, "a page is within the pool");
  return memory_.try_emplace(page, config_.page_tokens)
      .first->second[position % config_.page_tokens];
}

void Simulation::write_rows(const Schedule& schedule) {
  for (const PageCopy& copy : schedule.plan.page_copies) memory_[copy.to] = memory_.at(copy.from);
  copied_pages_ += static_cast<int>(schedule.plan.page_copies.size());
  std::set<Slot*> written;
  int row = 0;
  for (size_t i = 0; i < schedule.sequences.size(); ++i) {
    const SequenceSpan& span = schedule.plan.sequences.at(i);
    const Live& live = live_.at(schedule.sequences[i].id);
    check(span.first_row == row && span.row_count > 0, "spans tile the rows");
    for (int position = span.first_position; row < span.first_row + span.row_count; ++position) {
      check(schedule.plan.tokens.at(row++) == live.tokens.at(position), "a row has its token");
      for (int group = 0; group < std::ssize(config_.windows); ++group) {
        Slot& target = slot(schedule.plan, span, group, position);
        check(written.insert(&target).second, "no two rows write one slot");
        target = {live.prefixes[position], group};
      }
    }
  }
  check(row == std::ssize(schedule.plan.tokens), "spans cover the rows");
  computed_rows_ += row;
}

void Simulation::audit_limits(const Schedule& schedule) const {
  check(std::ssize(schedule.plan.tokens) <= config_.max_step_rows, "the row budget holds");
  check(std::ssize(schedule.sequences) <= config_.max_sequences, "the sequence limit holds");
  check(scheduler_.running() + scheduler_.waiting() == std::ssize(live_), "no sequence is lost");
  const auto is_late = [](const auto& entry) { return entry.second.habits.rest_steps > 0; };
  check(!schedule.sequences.empty() || live_.empty() || std::ranges::any_of(live_, is_late),
        "a step is empty only for the sake of a late token");
  std::set<AdapterId> adapters;
  for (size_t i = 0; i < schedule.sequences.size(); ++i) {
    const AdapterId adapter = schedule.plan.sequences[i].adapter;
    check(adapter == live_.at(schedule.sequences[i].id).adapter, "a span names its adapter");
    if (adapter != kNoAdapter) adapters.insert(adapter);
  }
  check(std::ssize(adapters) <= config_.max_adapters, "the adapter limit holds");
}

void Simulation::audit_pages(const Schedule& schedule, int group) {
  std::map<Slot, const Slot*> page_of_prefix;
  for (size_t i = 0; i < schedule.sequences.size(); ++i) {
    const SequenceSpan& span = schedule.plan.sequences[i];
    const Live& live = live_.at(schedule.sequences[i].id);
    const int first = first_visible(span.first_position, config_.windows[group]);
    for (int index = 0; index < span.table_length; ++index) {
      const PageId page = schedule.plan.page_tables.at(span.table_of(group) + index);
      check((page == kNoPage) == (index < first / config_.page_tokens),
            "exactly the pages behind the window are gone");
      check(page == kNoPage || scheduler_.pool().holders(page) > 0, "pages in use are held");
    }
    for (int position = first; position < span.first_position + span.row_count; ++position) {
      const Slot& held = slot(schedule.plan, span, group, position);
      check(held == Slot(live.prefixes[position], group), "a table holds the sequence's prefix");
      const bool ends_old_page =
          position < span.first_position && (position + 1) % config_.page_tokens == 0;
      if (!ends_old_page || !config_.prefix_caching || was_reset_) continue;
      check(page_of_prefix.try_emplace(held, &held).first->second == &held,
            "equal prefixes are on the same pages");
    }
  }
}

void Simulation::audit_logit_rows(const Schedule& schedule) {
  std::vector<int32_t> expected;
  for (size_t i = 0; i < schedule.sequences.size(); ++i) {
    const SequenceSpan& span = schedule.plan.sequences[i];
    int& next = live_.at(schedule.sequences[i].id).next_logit;
    check(next >= span.first_position, "the cache skips no position that needs logits");
    int count = 0;
    for (; next < span.first_position + span.row_count; ++next, ++count) {
      expected.push_back(span.first_row + next - span.first_position);
    }
    check(count == schedule.sequences[i].logit_count, "a sequence counts its logit rows");
  }
  check(expected == schedule.plan.logit_rows, "each needed position gives logits exactly once");
}

// Leaves the sequence resting after its last right guess.
void Simulation::settle_draft(const ScheduledSequence& sequence) {
  Live& live = live_.at(sequence.id);
  if (!live.rests()) return;
  const std::vector<TokenId> draft(live.tokens.end() - sequence.draft_count, live.tokens.end());
  const TokenId token = live.tokens[live.tokens.size() - draft.size() - 1];
  const auto right = std::ranges::find(draft, token + 1) - draft.begin();
  const int accepted = live.habits.rest_steps > 0 ? 0 : static_cast<int>(right);
  accepted_guesses_ += accepted;
  rejected_guesses_ += sequence.draft_count - accepted;
  live.outputs_left -= accepted;
  live.next_logit -= sequence.draft_count - accepted;
  live.tokens.resize(live.next_logit);
  live.prefixes.resize(live.next_logit);
  for (int i = 0; i < accepted; ++i) scheduler_.append(sequence.id, token);
  scheduler_.discard_draft(sequence.id);
  for (int group = 0; group < std::ssize(config_.windows); ++group) {
    check(std::ssize(scheduler_.pages(sequence.id).of_group(group)) ==
              divide_up(live.next_logit, config_.page_tokens),
          "wrong guesses keep no page");
  }
}

// Like a greedy model, this continues equal prefixes alike. Only new branches differ.
void Simulation::wake(SequenceId id) {
  Live& live = live_.at(id);
  if (live.steps_rested++ < live.habits.rest_steps) return;
  std::vector<SequenceId> round = {id};
  for (const auto& [other_id, other] : live_) {
    if (!live.habits.is_beam || other.family != live.family || other_id == id) continue;
    if (!other.rests()) return;
    round.push_back(other_id);
  }
  if (round.size() > 1) {
    abort(round.back());
    round.pop_back();
    live.forks_left = 1;
  }
  for (int forks = std::exchange(live.forks_left, 0); forks > 0; --forks) {
    append(fork(round.back()), live.tokens.back() + forks);
  }
  for (const SequenceId member : round) append(member, live_.at(member).tokens.back());
}

SequenceId Simulation::fork(SequenceId parent) {
  live_.emplace(next_branch_, live_.at(parent));
  scheduler_.fork(parent, next_branch_);
  return next_branch_++;
}

void Simulation::append(SequenceId id, TokenId token) {
  Live& live = live_.at(id);
  if (--live.outputs_left == 0) return abort(id);
  live.steps_rested = 0;
  extend(live, token);
  scheduler_.append(id, token);
}

}  // namespace tokenmill
