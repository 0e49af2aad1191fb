#pragma once

#include <limits>
#include <span>
#include <vector>

#include "plan/ids.h"

namespace tokenmill {

inline constexpr float kAboveAll = std::numeric_limits<float>::infinity();

struct Candidate {
  float logit = 0;
  TokenId token = 0;
};

// The one order of tokens: by logit, with ties going to the lowest id.
inline constexpr auto kRanksBefore = [](const Candidate& a, const Candidate& b) {
  return a.logit != b.logit ? a.logit > b.logit : a.token < b.token;
};

// Finds the best entries of a row of logits without sorting it. It knows the maximum of each
// block, so most blocks are never read again. The buffers are reused from row to row.
class LogitRow {
 public:
  // `logits` holds no NaN, and must not change while this is in use.
  void assign(std::span<const float> logits);

  std::span<const float> logits() const { return logits_; }
  Candidate best() const { return best_; }
  int rank_of(TokenId token) const;

  // These two results last until the next call.
  // The entries whose logit is in [floor, ceiling), by id.
  std::span<Candidate> between(float floor, float ceiling = kAboveAll);
  // The best `count` entries and usually a few more, by id. Ties with the last are among them.
  std::span<Candidate> shortlist(int count);

 private:
  std::span<const float> logits_;
  Candidate best_;
  std::vector<float> maxima_;
  std::vector<float> best_maxima_;
  std::vector<Candidate> found_;
};

}  // namespace tokenmill
