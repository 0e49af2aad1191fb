#include "scheduler/simulation.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/rounding.h"

namespace tokenmill {

void Simulation::add(const NewSequence& sequence, int outputs) {
  Live& live = live_[sequence.id];
  live.outputs_left = outputs;
  live.next_logit = sequence.scores_prompt ? 0 : static_cast<int>(sequence.prompt.size()) - 1;
  const int salt = salts_.try_emplace(sequence.cache_salt, -1 - std::ssize(salts_)).first->second;
  for (const TokenId token : sequence.prompt) {
    extend(live, live.prefixes.empty() ? salt : live.prefixes.back(), token);
  }
  scheduler_.add(sequence);
}

void Simulation::abort(SequenceId id) {
  live_.erase(id);
  scheduler_.remove(id);
  for (const PageId page : scheduler_.trim()) memory_.erase(page);
  check(resident_pages() - scheduler_.held_pages() <= config_.max_idle_pages,
        "idle pages stay within their limit");
  check(!live_.empty() || scheduler_.held_pages() == 0, "no page leaks");
}

const Schedule& Simulation::step(const WorkLimit& limit, const Guesser& guesser) {
  const Schedule& schedule = scheduler_.schedule(limit);
  if (guesser) add_drafts(schedule, guesser);
  check(std::ssize(schedule.plan.tokens) <= config_.max_step_rows, "the row budget holds");
  check(scheduler_.running() <= config_.max_sequences, "the sequence limit holds");
  check(scheduler_.running() + scheduler_.waiting() == std::ssize(live_), "no sequence is lost");
  write_rows(schedule);
  audit_pages(schedule);
  audit_logit_rows(schedule);
  scheduler_.complete();
  for (const ScheduledSequence& sequence : schedule.sequences) advance(sequence);
  return schedule;
}

void Simulation::finish() {
  for (int steps = 0; !live_.empty(); ++steps) {
    check(steps < 100'000, "every sequence finishes");
    step();
  }
}

void Simulation::extend(Live& live, int previous_prefix, TokenId token) {
  live.tokens.push_back(token);
  live.prefixes.push_back(
      prefixes_.try_emplace({previous_prefix, token}, 1 + std::ssize(prefixes_)).first->second);
}

// A draft counts as a part of its sequence until advance(), so that the audits cover it.
void Simulation::add_drafts(const Schedule& schedule, const Guesser& guesser) {
  for (size_t i = 0; i < schedule.sequences.size(); ++i) {
    const SequenceId id = schedule.sequences[i].id;
    const SequenceSpan& span = schedule.plan.sequences[i];
    Live& live = live_.at(id);
    if (span.first_position + span.row_count < std::ssize(live.tokens)) continue;
    const auto [wanted, right] = guesser();
    std::vector<TokenId> draft(
        scheduler_.reserve_draft(id, std::min(wanted, live.outputs_left - 1)), live.tokens.back());
    if (right < std::ssize(draft)) ++draft[right];
    scheduler_.set_draft(id, draft);
    for (const TokenId token : draft) extend(live, live.prefixes.back(), token);
  }
  scheduler_.plan_drafts();
}

int& Simulation::slot(const StepPlan& plan, const SequenceSpan& span, int position) {
  const PageId page = plan.page_tables.at(span.table_offset + position / config_.page_tokens);
  check(page >= 0 && page < config_.pages, "a page is within the pool");
  return memory_.try_emplace(page, config_.page_tokens)
      .first->second[position % config_.page_tokens];
}

void Simulation::write_rows(const Schedule& schedule) {
  std::set<int*> written;
  int row = 0;
  for (size_t i = 0; i < schedule.sequences.size(); ++i) {
    const SequenceSpan& span = schedule.plan.sequences.at(i);
    const Live& live = live_.at(schedule.sequences[i].id);
    check(span.first_row == row && span.row_count > 0, "spans tile the rows");
    for (int position = span.first_position; row < span.first_row + span.row_count; ++position) {
      check(schedule.plan.tokens.at(row++) == live.tokens.at(position), "a row has its token");
      int& target = slot(schedule.plan, span, position);
      check(written.insert(&target).second, "no two rows write one slot");
      target = live.prefixes[position];
    }
  }
  check(row == std::ssize(schedule.plan.tokens), "spans cover the rows");
  computed_rows_ += row;
}

void Simulation::audit_pages(const Schedule& schedule) {
  std::map<int, const int*> page_of_prefix;
  std::set<PageId> pages(schedule.plan.page_tables.begin(), schedule.plan.page_tables.end());
  check(std::ssize(pages) <= scheduler_.held_pages(), "pages in use are held");
  for (size_t i = 0; i < schedule.sequences.size(); ++i) {
    const SequenceSpan& span = schedule.plan.sequences[i];
    const Live& live = live_.at(schedule.sequences[i].id);
    for (int position = 0; position < span.first_position + span.row_count; ++position) {
      const int& held = slot(schedule.plan, span, position);
      check(held == live.prefixes[position], "a page table holds the sequence's own prefix");
      const bool ends_old_page =
          position < span.first_position && (position + 1) % config_.page_tokens == 0;
      if (!ends_old_page || !config_.prefix_caching) continue;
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

// Like a greedy model, this continues equal prefixes alike.
void Simulation::advance(const ScheduledSequence& sequence) {
  Live& live = live_.at(sequence.id);
  if (live.next_logit < std::ssize(live.tokens)) return;
  const std::vector<TokenId> draft(live.tokens.end() - sequence.draft_count, live.tokens.end());
  live.next_logit -= sequence.draft_count;
  live.tokens.resize(live.next_logit);
  live.prefixes.resize(live.next_logit);

  const TokenId token = live.tokens.back();
  const int accepted = std::ranges::find(draft, token + 1) - draft.begin();
  accepted_guesses_ += accepted;
  rejected_guesses_ += sequence.draft_count - accepted;
  live.next_logit += accepted;
  for (int i = 0; i <= accepted; ++i) {
    if (--live.outputs_left == 0) return abort(sequence.id);
    extend(live, live.prefixes.back(), token);
    scheduler_.append(sequence.id, token);
  }
  check(
      std::ssize(scheduler_.pages(sequence.id)) == divide_up(live.next_logit, config_.page_tokens),
      "wrong guesses keep no page");
}

}  // namespace tokenmill
