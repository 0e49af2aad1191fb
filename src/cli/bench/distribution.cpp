#include "cli/bench/distribution.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace tokenmill::bench {

Distribution::Distribution(std::vector<double> values) : sorted_(std::move(values)) {
  if (sorted_.empty()) sorted_.push_back(0);
  std::ranges::sort(sorted_);
}

double Distribution::mean() const {
  return std::accumulate(sorted_.begin(), sorted_.end(), 0.0) / sorted_.size();
}

double Distribution::deviation() const {
  const double center = mean();
  double squares = 0;
  for (const double value : sorted_) squares += (value - center) * (value - center);
  return std::sqrt(squares / sorted_.size());
}

double Distribution::percentile(double percent) const {
  const double rank = percent / 100 * (sorted_.size() - 1);
  const auto below = static_cast<size_t>(rank);
  const size_t above = std::min(below + 1, sorted_.size() - 1);
  return std::lerp(sorted_[below], sorted_[above], rank - below);
}

}  // namespace tokenmill::bench
