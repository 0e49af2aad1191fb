#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tokenmill {

// Cuts a stream of text at a stop string, and lets no part of that string out before then.
// It holds back only text that could still become a stop.
class StopMatcher {
 public:
  // No stop may be empty. `include_stop` cuts after the match, so nothing is ever held back.
  StopMatcher(std::vector<std::string> stops, bool include_stop);

  // Takes one token's text and returns what may now be shown. If it completes several stops, the
  // first in the list wins. While `may_stop` is false (before min_tokens) a match that ends in
  // `text` is ignored. Returns nothing once a stop has matched.
  std::string push(std::string_view text, bool may_stop = true);

  // What is held back, for a stream that ends with no match.
  std::string finish();

  // The stop that ended the text.
  const std::optional<std::string>& matched() const { return matched_; }

 private:
  // Knuth-Morris-Pratt, so that a long stop costs no more per byte than a short one.
  class Pattern {
   public:
    explicit Pattern(std::string stop);

    // Whether `byte` completes the stop.
    bool advance(char byte);

    const std::string& stop() const { return stop_; }
    size_t progress() const { return progress_; }

   private:
    size_t extend(size_t length, char byte) const;

    std::string stop_;
    std::vector<size_t> borders_;  // Per prefix: its longest proper suffix that is also a prefix.
    size_t progress_ = 0;          // The text so far ends in this many bytes of the stop.
  };

  std::vector<Pattern> patterns_;
  bool include_stop_;
  std::string held_;
  std::optional<std::string> matched_;
};

}  // namespace tokenmill
