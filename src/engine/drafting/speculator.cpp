#include "engine/drafting/speculator.h"

#include <algorithm>

namespace tokenmill {

Speculator::PassTime Speculator::add_drafts(Scheduler& scheduler, const Schedule& schedule,
                                            const ChoiceFinder& choice_of) {
  if (!may_draft(scheduler, schedule)) return std::nullopt;

  drafts_.resize(schedule.sequences.size());
  for (size_t i = 0; i < drafts_.size(); ++i) {
    Draft& draft = drafts_[i];
    draft.id = schedule.sequences[i].id;
    draft.known = scheduler.tokens(draft.id);
    draft.choice = choice_of(draft.id);
    forecast(draft);
  }
  if (config_.adaptive) policy_.choose(drafts_);
  for (Draft& draft : drafts_) {
    draft.length = scheduler.reserve_draft(draft.id, draft.length);
    draft.pages = scheduler.pages(draft.id).of_group(0);
  }
  const Drafter::Duration pass_time = drafter_->write(drafts_);
  for (const Draft& draft : drafts_) scheduler.set_draft(draft.id, draft.tokens);
  scheduler.plan_drafts();
  return pass_time;
}

void Speculator::record(const Schedule& schedule, PassTime pass_time, Drafter::Duration time) {
  if (!pass_time) return policy_.skip();
  policy_.record({.sequences = static_cast<int>(schedule.sequences.size()),
                  .rows = static_cast<int>(schedule.plan.tokens.size()),
                  .time = time,
                  .pass_time = *pass_time});
}

// A step that reads a prompt has no arithmetic to spare, and better uses for it than guesses.
bool Speculator::may_draft(const Scheduler& scheduler, const Schedule& schedule) const {
  if (scheduler.running() > config_.max_sequences) return false;
  for (size_t i = 0; i < schedule.sequences.size(); ++i) {
    const int first_position = schedule.plan.sequences[i].first_position;
    if (first_position + 1 != std::ssize(scheduler.tokens(schedule.sequences[i].id))) return false;
  }
  return true;
}

void Speculator::forecast(Draft& draft) {
  draft.length = 0;
  draft.chances.clear();
  draft.tokens.clear();
  if (draft.choice == nullptr) return;
  // The step gives one token more than the draft has.
  const int end = std::min(draft.choice->max_length(), config_.max_length);
  const int room = end - static_cast<int>(draft.known.size()) - 1;
  draft.length = std::clamp(room, 0, config_.max_tokens);
  drafter_->forecast(draft);
  draft.length = static_cast<int>(draft.chances.size());
}

}  // namespace tokenmill
