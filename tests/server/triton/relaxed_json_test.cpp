#include "server/triton/relaxed_json.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "base/error.h"
#include "checkpoint/error_of.h"

namespace tokenmill::triton {
namespace {

using testing::HasSubstr;

std::string fault_in(std::string_view text) {
  return error_of([&] { parse_relaxed_object(text, "f"); });
}

TEST(RelaxedJson, WhatStandsBetweenTheTokensChangesOnlyTheLines) {
  const std::vector<std::string> tokens = {"{",    R"("a#")", ":", R"("x // \" /* True ,}")",
                                           ",",    R"("b")",  ":", "[",
                                           "True", ",",       "{", R"("a#")",
                                           ":",    "None",    ",", "}",
                                           ",",    "]",       ",", "}"};
  const std::vector<std::pair<std::string, int>> gaps = {
      {"", 0},    {" \t", 0},           {"\xC2\xA0", 0},    {"\n", 1},           {"\r\n", 1},
      {"\r ", 1}, {"# \"q\": ,}\n", 1}, {"// it's\r\n", 1}, {"/* \" \n } */", 1}};
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    std::string text;
    int line = 1;
    int line_of_b = 0;
    for (const std::string& token : tokens) {
      if (token == R"("b")") line_of_b = line;
      const auto& [gap, lines] = gaps[random() % gaps.size()];
      text += token + gap;
      line += lines;
    }
    const std::vector<JsonMember> members = parse_relaxed_object(text, "f");
    ASSERT_EQ(members.size(), 2) << text;
    EXPECT_EQ(members[0].value, tokens[3]);
    EXPECT_EQ(members[1].value, R"([true,{"a#":null}])");
    EXPECT_EQ(members[1].place, fmt::format("f, line {}, key 'b'", line_of_b)) << text;
  }
}

TEST(RelaxedJson, AFaultIsPlacedByLineAndKey) {
  EXPECT_THAT(fault_in("{\"a\": 1,\n\"b\": 1 2}"), HasSubstr("f, line 2, key 'b': invalid JSON"));
  EXPECT_THAT(fault_in("{\"a\": \"open,\n\"b\": 1}"), HasSubstr("f, line 1, key 'a'"));
  EXPECT_THAT(fault_in("{\n\"a\": 1\n\n"), HasSubstr("f, line 2, key 'a'"));
  EXPECT_THAT(fault_in("{\n'a': 1}"), HasSubstr("f, line 2: invalid JSON: write straight double"));
  EXPECT_THAT(fault_in("{\n\"a\" /* b */ : 1 2}"), HasSubstr("f, line 2, key 'a'"));
  EXPECT_THAT(fault_in(std::string_view("{}\n\0{", 5)), HasSubstr("f, line 2: invalid JSON"));
  EXPECT_THAT(fault_in("[1]"), HasSubstr("must hold a JSON object"));
  EXPECT_THAT(fault_in("# nothing"), HasSubstr("is empty"));
}

TEST(RelaxedJson, AnyTextIsReadOrRefused) {
  constexpr std::string_view kLetters = "{}[]\":,#/*\\\n\r a1e\xC2\xA0";
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string text = R"({"a": [1, "b"], "c": 2})";
    for (int edit = 0; edit < 2; ++edit) {
      text[random() % text.size()] = kLetters[random() % kLetters.size()];
    }
    try {
      parse_relaxed_object(text, "f");
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), testing::StartsWith("f"));
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
  EXPECT_LT(refused, 3000);
}

}  // namespace
}  // namespace tokenmill::triton
