#include "sampling/logit_row.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/rounding.h"
#include "sampling/row_kernels.h"

namespace tokenmill {

void LogitRow::assign(std::span<const float> logits) {
  logits_ = logits;
  maxima_.resize(divide_up(logits.size(), kRowBlock));
  find_block_maxima(logits, maxima_);
  const auto block = std::ranges::max_element(maxima_);
  const auto start = logits.begin() + (block - maxima_.begin()) * kRowBlock;
  best_ = {*block, static_cast<TokenId>(std::find(start, logits.end(), *block) - logits.begin())};
}

int LogitRow::rank_of(TokenId token) const {
  const float logit = logits_[token];
  return 1 + count_at_least(logits_.first(token), logit) +
         count_at_least(logits_.subspan(token), std::nextafter(logit, kAboveAll));
}

std::span<Candidate> LogitRow::between(float floor, float ceiling) {
  found_.resize(std::max(found_.size(), logits_.size()));
  Candidate* next = found_.data();
  for (size_t block = 0; block < maxima_.size(); ++block) {
    if (maxima_[block] < floor) continue;
    const size_t start = block * kRowBlock;
    const auto values = logits_.subspan(start, std::min<size_t>(kRowBlock, logits_.size() - start));
    const bool straddles = maxima_[block] >= ceiling;
    if (straddles && count_at_least(values, floor) == count_at_least(values, ceiling)) continue;
    auto token = static_cast<TokenId>(start);
    for (const float logit : values) {
      // Without a branch, which would often be mispredicted.
      *next = {logit, token++};
      next += static_cast<int>(logit >= floor) & static_cast<int>(logit < ceiling);
    }
  }
  return {found_.data(), next};
}

std::span<Candidate> LogitRow::shortlist(int count) {
  if (count > std::ssize(maxima_)) return between(kRuledOut);
  // `count` blocks reach the count-th largest maximum, so nothing below it can be wanted.
  best_maxima_ = maxima_;
  std::ranges::nth_element(best_maxima_, best_maxima_.begin() + count - 1, std::greater{});
  return between(best_maxima_[count - 1]);
}

}  // namespace tokenmill
