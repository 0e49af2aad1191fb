#include "engine/options/suggestion.h"

#include <fmt/core.h>

#include <algorithm>

namespace tokenmill::options {
namespace {

// The fewest letters to add, drop, replace or swap with a neighbour.
size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector edits(from.size() + 1, std::vector<size_t>(to.size() + 1));
  for (size_t i = 0; i <= from.size(); ++i) {
    for (size_t j = 0; j <= to.size(); ++j) {
      size_t& fewest = edits[i][j];
      if (i == 0 || j == 0) {
        fewest = i + j;
        continue;
      }
      fewest = std::min({edits[i - 1][j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1),
                         edits[i - 1][j] + 1, edits[i][j - 1] + 1});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        fewest = std::min(fewest, edits[i - 2][j - 2] + 1);
      }
    }
  }
  return edits.back().back();
}

}  // namespace

std::string suggestion(std::string_view typed, const std::vector<std::string_view>& known) {
  constexpr size_t kLongestName = 100;
  if (known.empty() || typed.size() > kLongestName) return "";
  const auto distance = [&](std::string_view word) { return edit_distance(typed, word); };
  const std::string_view nearest = std::ranges::min(known, {}, distance);
  return distance(nearest) > typed.size() / 3 ? "" : fmt::format("; did you mean {}?", nearest);
}

}  // namespace tokenmill::options
