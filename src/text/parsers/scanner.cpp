#include "text/parsers/scanner.h"

#include <algorithm>

namespace tokenmill {

std::string_view Scanner::take(size_t bytes) {
  const std::string_view taken = rest().substr(0, bytes);
  position_ += taken.size();
  return taken;
}

Outcome Scanner::accept(std::string_view marker) {
  const Outcome outcome = match(marker, position_);
  if (outcome == Outcome::found) position_ += marker.size();
  return outcome;
}

Outcome Scanner::accept(Markers markers) {
  for (const std::string_view marker : markers) {
    if (const Outcome outcome = accept(marker); outcome != Outcome::absent) return outcome;
  }
  return Outcome::absent;
}

bool Scanner::skip_space() {
  take(rest().find_first_not_of(" \t\r\n"));
  return is_closed_ || !rest().empty();
}

std::string_view Scanner::take_until(Markers markers) {
  size_t end = position_;
  const auto is_absent = [&](std::string_view marker) {
    return marker.front() != text_[end] || match(marker, end) == Outcome::absent;
  };
  while (end < text_.size() && std::ranges::all_of(markers, is_absent)) ++end;
  return take(end - position_);
}

std::string_view Scanner::held() const {
  return std::string_view(text_).substr(released_, position_ - released_);
}

std::string_view Scanner::release() {
  const std::string_view text = held();
  released_ = position_;
  return text;
}

Outcome Scanner::match(std::string_view marker, size_t position) const {
  const std::string_view text = std::string_view(text_).substr(position);
  if (text.starts_with(marker)) return Outcome::found;
  return !is_closed_ && marker.starts_with(text) ? Outcome::waiting : Outcome::absent;
}

}  // namespace tokenmill
