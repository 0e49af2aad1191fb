#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace tokenmill {

// How an attempt to read something went. Only more text, or its end, can resolve `waiting`.
enum class Outcome : uint8_t { waiting, found, absent };

// A cursor over text that arrives in pieces. It never moves back, so parsing takes linear time.
// What it has passed is held until a parser releases it, and so can still turn out to be content.
class Scanner {
 public:
  using Markers = std::span<const std::string_view>;

  // Views that were handed out before end here.
  void append(std::string_view text) { text_ += text; }

  // No more will come.
  void close() { is_closed_ = true; }
  bool is_closed() const { return is_closed_; }

  std::string_view rest() const { return std::string_view(text_).substr(position_); }
  bool is_exhausted() const { return is_closed_ && rest().empty(); }
  std::string_view take(size_t bytes);

  // Moves past the marker, or the first of the markers, that comes next.
  Outcome accept(std::string_view marker);
  Outcome accept(Markers markers);

  // False while there may be more of it.
  bool skip_space();

  // The text up to where a marker begins, or may yet.
  std::string_view take_until(Markers markers);

  std::string_view held() const;
  std::string_view release();

 private:
  Outcome match(std::string_view marker, size_t position) const;

  std::string text_;
  size_t released_ = 0;
  size_t position_ = 0;
  bool is_closed_ = false;
};

}  // namespace tokenmill
