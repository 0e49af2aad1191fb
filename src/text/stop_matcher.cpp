#include "text/stop_matcher.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace tokenmill {

StopMatcher::Pattern::Pattern(std::string stop) : stop_(std::move(stop)), borders_(stop_.size()) {
  check(!stop_.empty(), "a stop string that is not empty");
  for (size_t i = 1; i < stop_.size(); ++i) borders_[i] = extend(borders_[i - 1], stop_[i]);
}

size_t StopMatcher::Pattern::extend(size_t length, char byte) const {
  while (length > 0 && stop_[length] != byte) length = borders_[length - 1];
  return stop_[length] == byte ? length + 1 : 0;
}

bool StopMatcher::Pattern::advance(char byte) {
  progress_ = extend(progress_, byte);
  if (progress_ < stop_.size()) return false;
  progress_ = borders_.back();
  return true;
}

StopMatcher::StopMatcher(std::vector<std::string> stops, bool include_stop)
    : include_stop_(include_stop) {
  patterns_.reserve(stops.size());
  for (std::string& stop : stops) patterns_.emplace_back(std::move(stop));
}

std::string StopMatcher::push(std::string_view text, bool may_stop) {
  if (matched_) return {};
  const size_t start = held_.size();
  held_ += text;

  size_t undecided = 0;
  for (Pattern& pattern : patterns_) {
    for (size_t i = start; i < held_.size(); ++i) {
      if (pattern.advance(held_[i]) && may_stop) {
        matched_ = pattern.stop();
        held_.resize(i + 1 - (include_stop_ ? 0 : pattern.stop().size()));
        return finish();
      }
    }
    if (!include_stop_) undecided = std::max(undecided, pattern.progress());
  }
  std::string shown = held_.substr(0, held_.size() - undecided);
  held_.erase(0, shown.size());
  return shown;
}

std::string StopMatcher::finish() { return std::exchange(held_, {}); }

}  // namespace tokenmill
