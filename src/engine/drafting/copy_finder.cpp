#include "engine/drafting/copy_finder.h"

#include <algorithm>

#include "sampling/random_draw.h"

namespace tokenmill {
namespace {

// A match this long is a copy rather than a common phrase.
constexpr int kCopyLength = 8;
// The most tokens that an edit may drop or add.
constexpr int kEditReach = 24;
// Lying just past an edit speaks for a match as much as this many more tokens would.
constexpr int kResumeBonus = 2;

int match_length(std::span<const TokenId> tokens, int source) {
  const int limit = std::min(source, Match::kLongest);
  int length = 0;
  while (length < limit && tokens[source - 1 - length] == tokens[tokens.size() - 1 - length]) {
    ++length;
  }
  return length;
}

int strength(const Match& match) { return match.length + (match.resumes ? kResumeBonus : 0); }

}  // namespace

Match Match::extended() const {
  return {source + 1, std::min(length + 1, kLongest), resumes && length + 1 < kCopyLength};
}

void CopyFinder::follow(std::span<const TokenId> tokens) {
  for (; followed_ < std::ssize(tokens); ++followed_) index(tokens, followed_);

  if (match_ && tokens[match_->source] == tokens.back()) {
    match_ = match_->extended();
    // The index could only offer a more recent place, which is no reason to leave this one.
    if (match_->length >= longest_) return;
  } else {
    if (match_ && match_->length >= kCopyLength) edit_ = {match_->source, followed_ - 1};
    match_.reset();
  }
  look_past_edit(tokens);
  look_up(tokens);
}

void CopyFinder::index(std::span<const TokenId> tokens, int source) {
  uint64_t hash = 0;
  for (int length = 1; length <= std::min(longest_, source); ++length) {
    hash = split_mix(hash, tokens[source - length]);
    if (length >= shortest_) sources_[static_cast<uint32_t>(hash)] = source;
  }
}

void CopyFinder::look_up(std::span<const TokenId> tokens) {
  uint64_t hash = 0;
  for (int length = 1; length <= std::min(longest_, followed_); ++length) {
    hash = split_mix(hash, tokens[followed_ - length]);
    if (length < shortest_) continue;
    const auto entry = sources_.find(static_cast<uint32_t>(hash));
    if (entry == sources_.end()) return;
    const Match found{entry->second, match_length(tokens, entry->second)};
    if (found.length >= length) consider(found);  // Otherwise two hashes collided.
  }
}

void CopyFinder::look_past_edit(std::span<const TokenId> tokens) {
  if (!edit_ || followed_ - edit_->position > kEditReach) return;
  const bool may_replace_one = followed_ - edit_->position == 1;
  const int end = std::min(edit_->source + kEditReach + 1, followed_);
  for (int source = edit_->source; source < end; ++source) {
    const int length = match_length(tokens, source);
    if (length > 0 || (may_replace_one && source == edit_->source + 1)) {
      consider({source, length, length < kCopyLength});
    }
  }
}

void CopyFinder::consider(const Match& candidate) {
  if (!match_ || strength(candidate) > strength(*match_)) match_ = candidate;
}

}  // namespace tokenmill
