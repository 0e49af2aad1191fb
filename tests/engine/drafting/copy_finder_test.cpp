#include "engine/drafting/copy_finder.h"

#include <gtest/gtest.h>

#include <random>
#include <string>
#include <vector>

namespace tokenmill {
namespace {

// Each letter is a token. Returns the guess before each letter of `output`, or '.' for none.
std::string guesses(const std::string& prompt, const std::string& output, int shortest = 1) {
  CopyFinder finder(shortest, 4);
  std::vector<TokenId> tokens(prompt.begin(), prompt.end());
  std::string guessed;
  for (const char letter : output) {
    finder.follow(tokens);
    guessed += finder.match() ? static_cast<char>(tokens[finder.match()->source]) : '.';
    tokens.push_back(letter);
  }
  return guessed;
}

TEST(CopyFinder, PrefersTheLongestSuffixAndThenTheLatest) {
  EXPECT_EQ(guesses("abc1 bc2 c3 abc", "?"), "1");
  EXPECT_EQ(guesses("ab1,ab2;ab", "?"), "2");
  EXPECT_EQ(guesses("abc", "?"), ".");
  EXPECT_EQ(guesses("ab1,b", "?", 2), ".");
}

TEST(CopyFinder, StaysWithACopyThatALaterPlaceResembles) {
  EXPECT_EQ(guesses("abcdefgh1-efgh2+a", "bcdefgh1"), "bcdefgh1");
}

TEST(CopyFinder, PicksACopyUpAgainAfterAnEdit) {
  // The letters after the edit come again later, where they would mislead.
  const std::string prompt = "abcdefghijklmnopq-k1-l2-m3-n4+a";
  EXPECT_EQ(guesses(prompt, "bcdefghijXlmnop"), "bcdefghijklmnop");
  EXPECT_EQ(guesses(prompt, "bcdefghijmnopq"), "bcdefghijknopq");
  EXPECT_EQ(guesses(prompt, "bcdefghijXYZklmn"), "bcdefghijkl..lmn");
}

TEST(CopyFinder, NeverMissesOrOverstatesAMatch) {
  std::mt19937 random(1);
  CopyFinder finder(2, 5);
  std::vector<TokenId> tokens;
  for (int size = 1; size <= 600; ++size) {
    tokens.push_back(static_cast<TokenId>(random() % 3));
    finder.follow(tokens);
    const auto length_at = [&](int source) {
      int length = 0;
      while (length < source && tokens[source - 1 - length] == tokens[size - 1 - length]) ++length;
      return length;
    };
    int longest = 0;
    for (int source = 1; source < size; ++source) longest = std::max(longest, length_at(source));
    const std::optional<Match>& match = finder.match();
    ASSERT_TRUE(match || longest < 2);
    if (!match) continue;
    EXPECT_EQ(match->length, std::min(length_at(match->source), Match::kLongest));
    EXPECT_TRUE(match->resumes || match->length >= std::min(longest, 5)) << size;
  }
}

}  // namespace
}  // namespace tokenmill
