#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <optional>
#include <span>

#include "plan/ids.h"

namespace tokenmill {

// An earlier place that a sequence seems to be copying.
struct Match {
  static constexpr int kLongest = 32;

  int source = 0;        // The position of the token that would come next.
  int length = 0;        // Tokens before it that equal the sequence's last ones, up to kLongest.
  bool resumes = false;  // It picks up a long copy that an edit has just interrupted.

  // What it becomes if the next token is the expected one.
  Match extended() const;
};

// Follows one sequence, at a cost per token that does not grow with its length.
class CopyFinder {
 public:
  // The lengths of the suffixes to look up, up to Match::kLongest.
  CopyFinder(int shortest, int longest) : shortest_(shortest), longest_(longest) {}

  // Takes the prompt first, and then the same tokens with one more each time.
  void follow(std::span<const TokenId> tokens);

  const std::optional<Match>& match() const { return match_; }
  int followed() const { return followed_; }

 private:
  // Where a long copy broke off: in its source, and in the sequence.
  struct Edit {
    int source = 0;
    int position = 0;
  };

  void index(std::span<const TokenId> tokens, int source);
  void look_up(std::span<const TokenId> tokens);
  void look_past_edit(std::span<const TokenId> tokens);
  void consider(const Match& candidate);

  int shortest_;
  int longest_;
  int followed_ = 0;
  // From the hash of an n-gram to the position after its latest occurrence.
  boost::unordered_flat_map<uint32_t, int> sources_;
  std::optional<Match> match_;
  std::optional<Edit> edit_;
};

}  // namespace tokenmill
