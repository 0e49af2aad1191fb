#include "engine/jobs/sampling_job.h"

#include <utility>

namespace tokenmill {

SamplingJob::SamplingJob(RequestId id, Request request, EngineClock::time_point queued,
                         Sequences& sequences, int vocab_size)
    : Job(id, std::move(request), queued, sequences), is_forked_(this->request().choices == 1) {
  const Request& own = this->request();
  branches_.reserve(own.choices);
  for (int i = 0; i < own.choices; ++i) branches_.push_back({Choice(own, i, vocab_size)});
  branches_[0].sequence =
      sequences.start(*this, own.choices, own.sampling.prompt_logprobs.has_value());
}

const Choice* SamplingJob::drafted_choice(int branch) const {
  return is_forked_ ? &branches_[branch].choice : nullptr;
}

void SamplingJob::prepare_row(int branch, std::span<const TokenId> draft, MaskWorkers& workers) {
  for (int i = branch; i < (is_forked_ ? branch + 1 : request().choices); ++i) {
    if (is_open(i)) branches_[i].choice.ask_for_masks(draft, workers);
  }
}

void SamplingJob::expect_row(int branch) {
  for (int i = branch; i < (is_forked_ ? branch + 1 : request().choices); ++i) {
    if (is_open(i)) branches_[i].is_unsettled = true;
  }
}

void SamplingJob::read_output(int branch, const OutputRow& row, Sampler& sampler) {
  if (is_forked_) return branches_[branch].choice.read_row(sampler, row);
  const auto logits = std::make_shared<std::vector<float>>(row.values.begin(), row.values.end());
  for (Branch& each : branches_) {
    if (each.is_unsettled) each.choice.hold(logits);
  }
  has_prompt_logits_ = true;
}

void SamplingJob::list_held(std::vector<Choice*>& held) {
  for (Branch& branch : branches_) {
    if (branch.is_unsettled && branch.choice.is_holding()) held.push_back(&branch.choice);
  }
}

void SamplingJob::advance(EngineClock::time_point now, Updates& updates) {
  if (has_prompt_logits_ && !is_forked_) fork();
  for (int i = 0; i < std::ssize(branches_); ++i) {
    Branch& branch = branches_[i];
    if (!branch.is_unsettled) continue;
    branch.is_unsettled = branch.choice.is_holding();
    RequestUpdate update = branch.choice.take_update();
    if (branch.sequence) sequences().extend(*branch.sequence, update.tokens);
    if (update.finish_reason) remove_sequence(branch);
    if (!update.tokens.empty()) note_tokens(i, now);
    if (!branch.is_unsettled) report(i, std::move(update), updates);
  }
}

void SamplingJob::fork() {
  is_forked_ = true;
  for (int i = 1; i < std::ssize(branches_); ++i) {
    if (!is_open(i) || branches_[i].choice.has_ended()) continue;
    branches_[i].sequence = sequences().fork(*branches_[0].sequence, i);
  }
  if (!is_open(0)) remove_sequence(branches_[0]);
}

void SamplingJob::abort_choice(int choice, Updates& updates) {
  if (choice < 0 || choice >= request().choices || !is_open(choice)) return;
  branches_[choice].is_unsettled = false;
  if (is_forked_) remove_sequence(branches_[choice]);
  report(choice, {.finish_reason = FinishReason::abort}, updates);
}

void SamplingJob::remove_sequence(Branch& branch) {
  if (const auto sequence = std::exchange(branch.sequence, std::nullopt)) {
    sequences().remove(*sequence);
  }
}

void SamplingJob::remove_sequences() {
  for (Branch& branch : branches_) remove_sequence(branch);
}

}  // namespace tokenmill
