#include "engine/jobs/sequences.h"

#include <fmt/format.h>

#include <utility>

#include "engine/jobs/job.h"

namespace tokenmill {

SequenceId Sequences::start(Job& job, int branches, bool scores_prompt) {
  const Request& request = job.request();
  NewSequence sequence{.id = enter({&job, 0}),
                       .prompt = request.prompt,
                       .priority = request.priority,
                       .cache_salt = request.cache_salt,
                       .scores_prompt = scores_prompt,
                       .branches = branches,
                       .adapter = request.adapter};
  if (!request.token_types.empty()) {
    sequence.marks.push_back({0, fmt::format("{}", fmt::join(request.token_types, " "))});
  }
  for (const PromptImage& image : request.images) {
    const auto& digest = image.input->digest;
    sequence.marks.push_back({image.first_position, {digest.begin(), digest.end()}});
  }
  scheduler_.add(std::move(sequence));
  return last_id_;
}

SequenceId Sequences::fork(SequenceId parent, int branch) {
  const SequenceId id = enter({owner(parent).job, branch});
  scheduler_.fork(parent, id);
  return id;
}

void Sequences::extend(SequenceId id, std::span<const TokenId> tokens) {
  if (tokens.empty()) return scheduler_.discard_draft(id);
  for (const TokenId token : tokens.first(tokens.size() - 1)) scheduler_.append(id, token);
  // The last token's row must run, even if it was guessed: nobody has read the guess's logits.
  scheduler_.discard_draft(id);
  scheduler_.append(id, tokens.back());
}

void Sequences::remove(SequenceId id) {
  owners_.erase(id);
  scheduler_.remove(id);
  if (drafter_ != nullptr) drafter_->remove(id);
}

SequenceId Sequences::enter(const Owner& owner) {
  owners_.emplace(++last_id_, owner);
  if (drafter_ != nullptr) drafter_->add(last_id_, owner.job->request().cache_salt);
  return last_id_;
}

}  // namespace tokenmill
