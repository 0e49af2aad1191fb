#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tokenmill {

// Cuts a stream of text at a stop string, and lets no part of that string out before then.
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
  std::optional<std::string> matched_;
};

}  // namespace tokenmill
