#include "text/stop_matcher.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace tokenmill {
namespace {

TEST(StopMatcher, FlushesTextThatNeverBecameAStop) {
  StopMatcher matcher({"green tea"}, false);
  EXPECT_EQ(matcher.push("red"), "red");
  EXPECT_EQ(matcher.push(" green"), " ");
  EXPECT_EQ(matcher.finish(), "green");
  EXPECT_EQ(matcher.matched(), std::nullopt);
}

TEST(StopMatcher, LeaksNoPartOfAStopThatSpansTokens) {
  StopMatcher matcher({"d gr"}, false);
  EXPECT_EQ(matcher.push("red"), "re");
  EXPECT_EQ(matcher.push(" green"), "");
  EXPECT_EQ(matcher.matched(), "d gr");
  EXPECT_EQ(matcher.push(" tea") + matcher.finish(), "");
}

TEST(StopMatcher, PrefersTheFirstListedStopWithinOneToken) {
  StopMatcher matcher({"c", "a"}, true);
  EXPECT_EQ(matcher.push("abcd"), "abc");
  EXPECT_EQ(matcher.matched(), "c");
}

// Searches the whole text again after each piece.
struct PlainSearch {
  void push(const std::string& piece, bool may_stop) {
    if (matched) return;
    const size_t old_size = text.size();
    text += piece;
    for (const std::string& stop : stops) {
      const size_t found = text.find(stop, old_size - std::min(old_size, stop.size() - 1));
      if (!may_stop || found == std::string::npos) continue;
      text.resize(found + (include_stop ? stop.size() : 0));
      matched = stop;
      return;
    }
  }

  std::string safe_to_show() const {
    size_t undecided = 0;
    for (const std::string& stop : stops) {
      for (size_t size = 1; size < stop.size() && !include_stop && !matched; ++size) {
        if (text.ends_with(stop.substr(0, size))) undecided = std::max(undecided, size);
      }
    }
    return text.substr(0, text.size() - undecided);
  }

  std::vector<std::string> stops;
  bool include_stop;
  std::string text;
  std::optional<std::string> matched;
};

TEST(StopMatcher, AgreesWithAPlainSearchOverArbitrarySplits) {
  std::mt19937 random(1);
  const auto draw_text = [&](size_t shortest, size_t longest) {
    const std::vector<std::string> letters = {"a", "a", "b", "é", "è"};
    std::string text;
    for (size_t left = shortest + random() % (longest - shortest + 1); left > 0; --left) {
      text += letters[random() % letters.size()];
    }
    return text;
  };
  int matches = 0;
  for (int round = 0; round < 5000; ++round) {
    PlainSearch expected{.include_stop = random() % 2 == 0};
    for (size_t left = random() % 4; left > 0; --left) expected.stops.push_back(draw_text(1, 6));
    StopMatcher matcher(expected.stops, expected.include_stop);
    const size_t min_pieces = random() % 4;
    std::string shown;
    for (size_t count = 0; count < 12; ++count) {
      const std::string piece = draw_text(0, 4);
      expected.push(piece, count >= min_pieces);
      shown += matcher.push(piece, count >= min_pieces);
      ASSERT_EQ(shown, expected.safe_to_show());
      ASSERT_EQ(matcher.matched(), expected.matched);
    }
    ASSERT_EQ(shown + matcher.finish(), expected.text);
    matches += expected.matched.has_value() ? 1 : 0;
  }
  EXPECT_GT(matches, 1000);
  EXPECT_LT(matches, 4000);
}

}  // namespace
}  // namespace tokenmill
