#include "text/grammar.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <string>
#include <thread>
#include <vector>

#include "base/error.h"
#include "text/tokenizer.h"

namespace tokenmill {
namespace {

using Kind = GrammarSpec::Kind;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr TokenId kEnd = 2;
constexpr TokenId kOtherEnd = 0;
constexpr TokenId kSpecial = 1;
constexpr int kPadding = 70;  // Ids that the model has and the tokenizer lacks.

constexpr const char* kSums = R"grammar(
# Recursive, and a name can end in the letters that must follow it.
root ::= sum
sum ::= term ("+" term)*
term ::= [a-z]+ "ing" |
         "(" sum ")"
)grammar";

std::string repeat(const std::string& text, int count) {
  std::string result;
  for (int i = 0; i < count; ++i) result += text;
  return result;
}

// Runs on a byte-level tokenizer and on one with byte fallback.
class GrammarTest : public testing::TestWithParam<const char*> {
 protected:
  std::vector<TokenId> allowed(GrammarMatcher& matcher) const {
    std::vector<uint32_t> mask((width_ + 31) / 32, ~0U);
    matcher.fill_mask(mask);
    std::vector<TokenId> tokens;
    for (TokenId id = 0; id < std::ssize(mask) * 32; ++id) {
      if ((mask[id / 32] >> id % 32 & 1) != 0) tokens.push_back(id);
    }
    return tokens;
  }

  // Writes `text` with the longest tokens that the masks allow. "\1" stands for the special token.
  bool matches(const GrammarSpec& spec, std::string_view text) const {
    GrammarMatcher matcher = *compiler_.compile(spec);
    while (!text.empty()) {
      TokenId best = -1;
      size_t length = 0;
      for (const TokenId id : allowed(matcher)) {
        const std::string bytes = id == kSpecial ? "\1" : tokenizer_.token_bytes(id);
        if (id == kEnd || id == kOtherEnd || !text.starts_with(bytes)) continue;
        if (bytes.size() > length) std::tie(best, length) = std::pair(id, bytes.size());
      }
      if (best < 0) return false;
      EXPECT_TRUE(matcher.consume(best));
      text.remove_prefix(length);
    }
    return matcher.consume(kEnd);
  }

  void expect_language(const GrammarSpec& spec, const std::vector<std::string>& inside,
                       const std::vector<std::string>& outside) const {
    for (const auto& text : inside) EXPECT_TRUE(matches(spec, text)) << spec.text << " <- " << text;
    for (const auto& text : outside)
      EXPECT_FALSE(matches(spec, text)) << spec.text << " <- " << text;
  }

  void expect_refusal(const GrammarSpec& spec, const std::string& reason) const {
    EXPECT_THAT([&] { compiler_.compile(spec); }, ThrowsMessage<InvalidRequest>(HasSubstr(reason)))
        << spec.text.substr(0, 80) << spec.whitespace_pattern.substr(0, 80);
  }

  GrammarSpec tag_spec() const {
    return {.kind = Kind::structural_tag,
            .text = R"({"triggers": ["<f=", ")" + special_ + R"("], "structures": [
                {"begin": "<f=add>", "schema": {"type": "integer"}, "end": "\n</f>"},
                {"begin": "<f=not>\n", "schema": {"type": "object"}, "end": "\n</f>"},
                {"begin": ")" +
                    special_ + R"(x", "schema": {"type": "null"}, "end": ""}]})"};
  }

  const Tokenizer tokenizer_{GetParam()};
  const int width_ = tokenizer_.vocabulary_size() + kPadding;
  // With the usual deadline, a slow build would refuse a large grammar for its time instead.
  const GrammarCompiler compiler_{tokenizer_, width_, {kEnd, kOtherEnd}, {.cpu_seconds = 600}};
  const std::string special_ = tokenizer_.token_string(kSpecial);
};

INSTANTIATE_TEST_SUITE_P(Tokenizers, GrammarTest,
                         testing::Values("tests/fixtures/models/tiny-llama",
                                         "tests/fixtures/tokenizers/llama2"));

TEST_P(GrammarTest, ChoicesAreTakenLiterally) {
  const std::vector<std::string> choices = {"",     "a",      "a.b", "\"\\/\n\x7f",
                                            "🦩𠮷", special_, "</s>"};
  expect_language({.kind = Kind::choice, .choices = choices}, choices, {"axb", "a.", "🦩", "\1"});
}

TEST_P(GrammarTest, RegexMatchesTheWholeText) {
  expect_language({.kind = Kind::regex, .text = R"(^\d+/[a-z]+ing\/\n$)"}, {"12/singing/\n"},
                  {"12/ing/\n", "x12/sing/\n", "١/sing/\n"});
  expect_language({.kind = Kind::regex}, {""}, {"a"});
}

TEST_P(GrammarTest, EbnfKeepsItsLanguage) {
  expect_language({.kind = Kind::grammar, .text = kSums}, {"singing", "(aing+(bing))+cing"},
                  {"ing", "(sing", "sing+"});
  expect_language({.kind = Kind::grammar, .text = R"(root ::= ("a" | "ab") "bc" | "x" root)"},
                  {"abc", "abbc", "xxabc"}, {"ab", "x"});
  expect_language({.kind = Kind::grammar,
                   .text = "root ::= my-item{2,3} [^\\]\\n-]? .{1,} | \r\n"
                           "my-item ::= \"\\u00e9#\" | [0-9\\x41/] # A comment."},
                  {"é#A\n", "1/3x🦩", ""}, {"1x", "12"});
}

TEST_P(GrammarTest, LarkMayHoldSchemas) {
  const GrammarSpec spec{.kind = Kind::grammar, .text = R"(
    // %json in a comment
    ?start: "%json {}" | /a\/%json/ | "=" %json {"type": "array"})"};
  expect_language(spec, {"%json {}", "a/%json", "=[1, 2]"}, {"=[1,  2]", "=1"});
}

TEST_P(GrammarTest, WhitespaceIsBoundedUnlessAskedFor) {
  GrammarSpec spec{.kind = Kind::json_object};
  expect_language(spec, {"{}", R"({"a": [1, 2]})", "{\n    \"a\": 1\n}"},
                  {"[]", "{\n\n}", "{  }", "{\n" + std::string(21, ' ') + "}", "{}\n\n"});
  spec.whitespace_pattern = "[ ]*";
  expect_language(spec, {"{}", "{     }"}, {"{\n}"});
  spec.whitespace_pattern = R"([\s]?\s?)";
  expect_language(spec, {"{}", "{\r\n}"}, {"{\f}", "{\u00a0}", "{   }"});
  spec.disable_any_whitespace = true;
  expect_language(spec, {R"({"a":1})"}, {R"({"a": 1})"});
}

TEST_P(GrammarTest, AWhitespacePatternMustKeepTheTextJson) {
  for (const char* pattern : {".*", " |x", R"( {9}\f)", R"(\S)", R"([^\s])", R"(\\s)"}) {
    expect_refusal({.whitespace_pattern = pattern}, "whitespace_pattern: it may match only");
  }
  expect_refusal({.whitespace_pattern = "[ "}, "unclosed");
}

TEST_P(GrammarTest, ListedPropertiesAreTheOnlyOnesUnlessTheSchemaNeedsMore) {
  const auto schema = [](const std::string& more) {
    return GrammarSpec{.kind = Kind::json_schema,
                       .text = R"({"properties": {"a": {"type": "null"}})" + more + "}"};
  };
  expect_language(schema(""), {"{}", R"({"a":null})"}, {R"({"b":1})"});
  for (const char* more : {R"(,"additionalProperties": true)", R"(,"required": ["b"])",
                           R"(,"allOf": [{"properties": {"b": {}}}])"}) {
    expect_language(schema(more), {R"({"a":null,"b":1})"}, {R"({"a":1,"b":1})"});
  }
}

TEST_P(GrammarTest, DatesAndTimesAreRealOnes) {
  expect_language({.kind = Kind::json_schema, .text = R"({"format": "date"})"},
                  {R"("2024-02-29")", R"("2000-02-29")", R"("2023-02-28")", R"("0001-12-31")"},
                  {R"("2023-02-29")", R"("1900-02-29")", R"("0000-01-01")", R"("2023-04-31")"});
  expect_language({.kind = Kind::json_schema, .text = R"({"format": "date-time"})"},
                  {R"("2024-02-29T23:59:59.5+01:00")"},
                  {R"("2024-02-29T23:59:60Z")", R"("2023-02-29T00:00:00Z")"});
}

TEST_P(GrammarTest, ADateMeetsBothItsPatternAndTheCalendar) {
  expect_language({.kind = Kind::json_schema, .text = R"({"format": "date", "pattern": "-02-2"})"},
                  {R"("2024-02-29")", R"("2023-02-28")"}, {R"("2023-02-29")", R"("2023-03-28")"});
  // Generators such as Zod spell the whole format again as a pattern.
  const std::string spelled =
      R"re({"type": "string", "format": "date-time", "pattern": "^()re"
      R"re((\\d\\d([2468][048]|[13579][26]|0[48])|([02468][048]|[13579][26])00)-02-29|\\d{4}-()re"
      R"re((0[13578]|1[02])-(0[1-9]|[12]\\d|3[01])|(0[469]|11)-(0[1-9]|[12]\\d|30)|)re"
      R"re(02-(0[1-9]|1\\d|2[0-8])))T([01]\\d|2[0-3]):[0-5]\\d(:[0-5]\\d(\\.\\d+)?)?Z$"})re";
  expect_language({.kind = Kind::json_schema, .text = spelled}, {R"("2024-02-29T23:59:59.5Z")"},
                  {R"("0000-01-01T00:00:00Z")", R"("2024-01-01T00:00:00+01:00")"});
}

TEST_P(GrammarTest, TellsWhichSpecialTokensItNames) {
  for (const GrammarSpec& spec : {tag_spec(),
                                  {.kind = Kind::grammar, .text = "start: " + special_},
                                  {.kind = Kind::grammar, .text = "start: <[0-2]>"}}) {
    EXPECT_THAT(compiler_.compile(spec)->special_tokens(), testing::ElementsAre(kSpecial));
  }
  EXPECT_THAT(compiler_.compile({.kind = Kind::choice, .choices = {special_}})->special_tokens(),
              testing::IsEmpty());
}

TEST_P(GrammarTest, StructuralTagsHoldBetweenFreeText) {
  expect_language(tag_spec(),
                  {"", "free <f text", "a <f=add>12\n</f> b <f=not>\n{}\n</f>", "so \1xnull, then",
                   "so " + special_ + "xnull"},
                  {"<f=add>x\n</f>", "<f=sub>", "a <f=add>1", "\1y", special_ + "y"});
}

TEST_P(GrammarTest, APreludeIsFreeUntilItsEnd) {
  GrammarSpec spec{.kind = Kind::json_object, .prelude = {.ends = {"</think>", special_}}};
  expect_language(spec, {"a </ {\n</think>\n\n{}", "</think>{}", "hm\1{}", "hm" + special_ + "{}"},
                  {"{}", "hm</think>", "</think>x</think>{}"});
  spec.prelude.begins = {"<think>"};
  expect_language(spec, {"{}", "<think>hm</think>\n{}"}, {"hm</think>{}", "<think>{}"});
  expect_language({.kind = Kind::choice, .choices = {"<b>"}, .prelude = spec.prelude},
                  {"<b>", "<think></think><b>"}, {"<think><b>", "<think></think>\n<b>"});
}

TEST_P(GrammarTest, OnlyEndTokensFollowAFinishedText) {
  GrammarMatcher matcher = *compiler_.compile({.kind = Kind::choice, .choices = {"a"}});
  const TokenId letter = tokenizer_.find_token("a").value();
  EXPECT_FALSE(matcher.consume(kEnd));
  for (const TokenId token : {letter, kEnd, kOtherEnd}) {
    ASSERT_TRUE(matcher.consume(token));
    EXPECT_THAT(allowed(matcher), testing::ElementsAre(kOtherEnd, kEnd));
  }
  EXPECT_FALSE(matcher.consume(letter));
  matcher.roll_back(3);
  EXPECT_THAT(allowed(matcher), testing::Contains(letter));
}

// Speculation relies on this: trying tokens and taking them back leaves no trace.
TEST_P(GrammarTest, ConsumeAgreesWithTheMaskOnRandomWalks) {
  const std::vector<GrammarSpec> specs = {
      {.kind = Kind::json_object},
      {.kind = Kind::grammar, .text = kSums},
      {.kind = Kind::regex, .text = "(the|é|🦩){2,9}"},
      {.kind = Kind::json_object, .prelude = {.begins = {special_}, .ends = {"e", special_}}},
      tag_spec()};
  std::mt19937 random(1);
  for (size_t walk = 0; walk < specs.size() * 4; ++walk) {
    GrammarMatcher plain = *compiler_.compile(specs[walk % specs.size()]);
    GrammarMatcher probed = plain;
    for (int step = 0; step < 20; ++step) {
      const std::vector<TokenId> tokens = allowed(plain);
      ASSERT_LT(tokens.back(), tokenizer_.vocabulary_size());
      std::vector<TokenId> consumable;
      for (TokenId id = -1; id <= width_; ++id) {
        if (!probed.consume(id)) continue;
        consumable.push_back(id);
        if (id % 16 == 1) allowed(probed);
        probed.roll_back(1);
      }
      ASSERT_EQ(consumable, tokens) << "walk " << walk << ", step " << step;
      ASSERT_EQ(allowed(probed), tokens) << "walk " << walk << ", step " << step;
      const TokenId next =
          tokens[random() % (random() % 4 == 0 ? 2 : tokens.size()) % tokens.size()];
      ASSERT_TRUE(plain.consume(next) && probed.consume(next));
    }
  }
}

TEST_P(GrammarTest, ThreadsShareACompiledGrammar) {
  const GrammarSpec spec{.kind = Kind::grammar, .text = kSums};
  std::vector<std::jthread> threads(4);
  for (auto& thread : threads) thread = std::jthread([&] { EXPECT_TRUE(matches(spec, "(sing)")); });
  threads.clear();
  EXPECT_EQ(compiler_.compile(spec), compiler_.compile(spec));
}

TEST_P(GrammarTest, WhatCannotBeEnforcedIsRefusedWithTheReason) {
  const std::vector<std::tuple<Kind, std::string, std::string>> cases = {
      {Kind::json_schema, "{", "not JSON"},
      {Kind::json_schema, "7", "must be an object"},
      {Kind::json_schema, R"({"properties": {"hue": 7}})", "must be an object"},
      {Kind::json_schema, R"({"pattern": "([a-"})", "unclosed"},
      {Kind::json_schema, R"({"$ref": "#"})", "no text can satisfy"},
      {Kind::json_schema, R"({"$ref": "#/$defs/lost"})", "lost"},
      {Kind::json_schema, R"({"uniqueItems": true})", "uniqueItems"},
      {Kind::json_schema, R"({"not": {}})", "not"},
      {Kind::json_schema, R"({"format": "iri"})", "iri"},
      {Kind::json_schema, R"({"oneOf": [{"minimum": 1}, {"maximum": 5}]})", "oneOf"},
      {Kind::json_schema, R"({"const": 9007199254740993})", "2^53"},
      {Kind::json_schema, R"({"type": "integer", "minimum": 2, "maximum": 1})", "minimum"},
      {Kind::regex, "(?=a)", "look-around"},
      {Kind::regex, "a\\", "backslash"},
      {Kind::regex, std::string(300'000, 'a'), "limit"},
      {Kind::choice, "", "nothing to choose"},
      {Kind::grammar, "root ::= lost", "`lost` is not defined"},
      {Kind::grammar, "a ::= \"a\"", "`root` is not defined"},
      {Kind::grammar, "root ::= \"a\"\nroot ::= \"b\"", "twice"},
      {Kind::grammar, "root ::= \"a\"\nb ::= (\"b\"", "line 2"},
      {Kind::grammar, "root ::= " + std::string(5000, '('), "too deeply"},
      {Kind::grammar, "root ::= root", "no text can satisfy"},
      {Kind::grammar, "start: a\na[stop=\"x\"]: /.*/", "stop="},
      {Kind::structural_tag, R"({"format": {}})", "structures"},
      {Kind::structural_tag, R"({"triggers": ["a"], "structures": [{"begin": "b", "end": ""}]})",
       "no trigger"}};
  for (const auto& [kind, text, reason] : cases)
    expect_refusal({.kind = kind, .text = text}, reason);
}

TEST_P(GrammarTest, ACostlyRegexIsRefusedWhereverItStands) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {repeat(" ?", 10'000), "optional parts"}, {repeat(" ", 40'000), "limit"}};
  for (const auto& [regex, reason] : cases) {
    expect_refusal({.kind = Kind::regex, .text = "x" + regex + "x"}, reason);
    expect_refusal({.kind = Kind::grammar, .text = "start: /" + regex + "/"}, reason);
    expect_refusal({.whitespace_pattern = regex}, reason);
    for (const std::string& schema :
         {R"({"maxLength": 9, "pattern": ")" + regex + R"(x"})",
          R"({"patternProperties": {")" + regex + R"(x": {}}})",
          R"({"$ref": "#/kept/a", "kept": {"a": {"pattern": ")" + regex + R"(x"}}})"}) {
      expect_refusal({.kind = Kind::json_schema, .text = schema}, reason);
      expect_refusal({.kind = Kind::grammar, .text = "start: %json " + schema}, reason);
    }
  }
  expect_refusal({.kind = Kind::choice, .choices = {std::string(3 << 20, 'a')}}, "limit");
}

TEST_P(GrammarTest, RulesCannotSpellALongRunOfOptionalParts) {
  std::string doubling = "root ::= r14 \"b\"\nr0 ::= \"a\"? \"c\"?\n";
  for (int i = 0; i < 14; ++i) doubling += fmt::format("r{0} ::= r{1} r{1}\n", i + 1, i);
  expect_refusal({.kind = Kind::grammar, .text = doubling}, "optional parts");
  for (const std::string& text : {"root ::= " + repeat("a?", 60'000) + "\"b\" root?\na ::= \"a\"",
                                  "start: \"b\" " + repeat("a ", 60'000) + "\na: \"a\"?"}) {
    expect_refusal({.kind = Kind::grammar, .text = text}, "optional parts");
  }
}

TEST_P(GrammarTest, ShortRunsOfOptionalPartsAreTaken) {
  expect_language({.kind = Kind::regex, .text = repeat("a?", 30) + "b"}, {"b", "aab"}, {"a"});
  const std::string many_runs = "(" + repeat("xya?b?", 3000) + ")?";
  expect_language({.kind = Kind::regex, .text = many_runs}, {""}, {"xyb"});
}

TEST_P(GrammarTest, ALongChainOfRulesDoesNotOverflowTheStack) {
  constexpr int kRules = 10'000;
  std::string text = "root ::= r0\n";
  for (int i = 0; i < kRules; ++i) text += fmt::format("r{} ::= r{}\n", i, i + 1);
  text += fmt::format("r{} ::= \"a\"", kRules);
  EXPECT_TRUE(matches({.kind = Kind::grammar, .text = text}, "a"));
  EXPECT_TRUE(matches({.kind = Kind::grammar, .text = text + " root?"}, "aa"));
}

}  // namespace
}  // namespace tokenmill
