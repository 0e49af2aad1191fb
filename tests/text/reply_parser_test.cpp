#include "text/parsers/reply_parser.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <random>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/json.h"

namespace tokenmill {
namespace {

using Kind = ReplyPart::Kind;
using Parts = std::vector<ReplyPart>;

ReplySyntax with_tools(const ToolFormat& format) {
  static const Json parameters = parse_json(R"({"properties": {
      "s": {"type": "string"}, "n": {"type": "number"}, "b": {"type": "boolean"},
      "o": {"$ref": "#/$defs/box"}, "loop": {"$ref": "#/properties/loop"}, "e": {"enum": [1, "a"]},
      "m": {"anyOf": [{"type": "string"}, {"type": "null"}]}},
      "$defs": {"box": {"type": "object"}}})");
  ReplySyntax syntax{.tool_format = &format};
  syntax.tools.add("f", &parameters);
  return syntax;
}

ReplySyntax with_tools(const char* format) { return with_tools(find_tool_format(format)); }

ReplySyntax with_reasoning(const char* name, ReplySyntax syntax = {}) {
  syntax.reasoning = &find_reasoning_format(name);
  syntax.reasoning_start = syntax.reasoning->usual_start;
  return syntax;
}

// As a client joins a stream.
void join(Parts& joined, const Parts& parts) {
  for (const ReplyPart& part : parts) {
    if (joined.empty() || joined.back().kind != part.kind || part.opens_call()) {
      joined.push_back(part);
    } else {
      EXPECT_EQ(part.call_index, joined.back().call_index);
      joined.back().text += part.text;
    }
  }
}

std::string show(const Parts& parts) {
  std::string shown;
  for (const ReplyPart& part : parts) {
    const std::string label = part.kind == Kind::tool_call
                                  ? fmt::format("{}#{}", part.name, part.call_index)
                                  : (part.kind == Kind::content ? "say" : "think");
    shown += fmt::format("{}«{}»", label, part.text);
  }
  return shown;
}

template <class PieceSize>
std::string parse_in_pieces(const ReplySyntax& syntax, std::string_view text, bool is_cut,
                            PieceSize next_size) {
  ReplyParser parser(syntax);
  Parts joined;
  for (size_t size = next_size(); size < text.size(); size = next_size()) {
    join(joined, parser.push(text.substr(0, size)));
    text.remove_prefix(size);
  }
  join(joined, parser.finish(text, is_cut));
  return show(joined);
}

// The whole reply, which must also come of the text byte by byte.
std::string parse(const ReplySyntax& syntax, std::string_view text, bool is_cut = false) {
  std::string whole = show(ReplyParser(syntax).finish(text, is_cut));
  EXPECT_EQ(parse_in_pieces(syntax, text, is_cut, [] { return 1; }), whole) << text;
  return whole;
}

struct Example {
  const char* format;
  std::string text;
  std::string parts;
};

const std::vector<Example>& calls() {
  static const std::vector<Example> examples = {
      {"hermes",
       "Wait.\n<tool_call>\n{\"name\": \"f\", \"arguments\": {\"box\":{\"qty\":3}}}\n"
       "</tool_call>\n<tool_call>{\"name\":\"g\",\"arguments\":{}}",
       "say«Wait.\n»f#0«{\"box\":{\"qty\":3}}»g#1«{}»"},
      {"hermes",
       R"( <tool_call>{"arguments": {"s": "}\"</tool_call>\\"}, "name": "é"}</tool_call> Ok)",
       R"(é#0«{"s": "}\"</tool_call>\\"}»say« Ok»)"},
      {"hermes", R"(<tool_call>{"name": "f", "arguments": "{\"n\": 1}"}</tool_call>)",
       R"(f#0«{"n": 1}»)"},
      {"hermes", R"(<tool_call>{"name": "f"}</tool_call><tool_call>{"name":"g","arguments":null})",
       "f#0«{}»g#1«{}»"},
      {"hermes", R"(<tool_call>{"name": "f", "arguments": {"n": 1}</tool_call>)",
       R"(f#0«{"n": 1}»)"},
      {"hermes", "<tool_call>{\"name\": \"f\", \"arguments\": {\n\"s\": \"a\n\tb\"}}",
       "f#0«{\n\"s\": \"a\\u000a\\u0009b\"}»"},
      {"granite", R"(<|tool_call|>[{"name": "f", "arguments": {"n": 1}}, {"name": "f"}])",
       R"(f#0«{"n": 1}»f#1«{}»)"},
      {"granite", " [ {\"name\": \"f\", \"arguments\": {}} ]\n", "f#0«{}»"},
      {"llama3_json",
       R"({"type": "function", "name": "f", "parameters": {"s": ";"}}; {"name":"f"})",
       R"(f#0«{"s": ";"}»f#1«{}»)"},
      {"llama4_json", R"(So<|python_tag|>{"name": "f", "arguments": {}})", "say«So»f#0«{}»"},
      {"mistral", R"(Hm[TOOL_CALLS] [{"name": "f", "arguments": {"n": [1]}, "id": "abcdefghi"}])",
       R"(say«Hm»f#0«{"n": [1]}»)"},
      {"mistral", R"([TOOL_CALLS]f{"n": 1}[TOOL_CALLS]g[ARGS]{}[TOOL_CALLS]h[CALL_ID]a1[ARGS]{})",
       R"(f#0«{"n": 1}»g#1«{}»h#2«{}»)"},
      {"pythonic", R"([f(a=1, b='x)\'\n', c=[True, None, (2,), (3)], d={'k': -.5, 1: 1e3},), g()])",
       R"(f#0«{"a": 1, "b": "x)'\n", "c": [true, null, [2], 3], "d": {"k": -0.5, "1": 1e3}}»g#1«{}»)"},
      {"llama4_pythonic",
       R"(<|python_start|>[f(s="""a"b""" '' r'\d' '\xe9\ud83e\udda9\101')]<|python_end|>)",
       R"(f#0«{"s": "a\"b\\dé🦩A"}»)"},
      {"qwen3_coder",
       "Go\n<tool_call>\n<function=f>\n<parameter=s>\n\n "
       "\"1\"\\\n\n</parameter>\n<parameter=n>\n2\n"
       "</parameter>\n<parameter=b>\nTrue\n</parameter>\n<parameter=o>\n{'k': [1]}\n</parameter>\n"
       "</function>\n</tool_call>\n<tool_call>\n<function=g>\n</function>\n</tool_call>",
       "say«Go\n»"
       R"(f#0«{"s": "\n \"1\"\\\n", "n": 2, "b": true, "o": {"k": [1]}}»g#1«{}»)"},
      {"qwen3_xml",
       "<function=f><parameter=m>null</parameter><parameter=e>1\n<parameter=n>many</parameter>"
       "<parameter=loop>2</parameter><parameter=s>null\n</function>",
       R"(f#0«{"m": null, "e": 1, "n": "many", "loop": "2", "s": "null"}»)"},
      {"deepseek_v3",
       "Ok<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>f\n```json\n{\"s\": "
       "\"```\"}\n"
       "```<｜tool▁call▁end｜>\n<｜tool▁call▁begin｜>function<｜tool▁sep｜>g\n```json\n{}\n```"
       "<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
       "say«Ok»f#0«{\"s\": \"```\"}»g#1«{}»"},
      {"deepseek_v31",
       "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>f<｜tool▁sep｜>{}<｜tool▁call▁end｜><"
       "｜tool▁calls▁end｜>",
       "f#0«{}»"},
  };
  return examples;
}

TEST(ReplyParser, ReadsEachFormatsCalls) {
  for (const auto& [format, text, parts] : calls())
    EXPECT_EQ(parse(with_tools(format), text), parts);
}

TEST(ReplyParser, WhatIsNoCallIsContent) {
  const std::vector<std::pair<const char*, std::string>> examples = {
      {"hermes", " \n"},
      {"hermes", "a < b <tool_cal"},
      {"hermes", "Use <tool_call> tags. </tool_call>"},
      {"hermes", R"(<tool_call>{"name": "f", "arguments": {"n": }}</tool_call>)"},
      {"hermes", R"(<tool_call>{"name": "f", "arguments": {'n': 1}}</tool_call>)"},
      {"hermes", R"(<tool_call>{"name": "f", "arguments": {"n": 1)"},
      {"hermes", R"(<tool_call>{"name": 7, "arguments": {}}</tool_call>)"},
      {"hermes", R"(<tool_call>{"name": "", "arguments": {}}</tool_call>)"},
      {"hermes", R"(<tool_call>{"name": "f", "arguments": [1]}</tool_call>)"},
      {"granite", "[1, 2]"},
      {"granite", "[]"},
      {"llama3_json", R"({"name": "Ann"})"},
      {"llama3_json", R"({"name": "f", "age": 3})"},
      {"llama3_json", R"(Write {"name": "f", "parameters": {}})"},
      {"mistral", "[TOOL_CALLS] is a token, [sic]"},
      {"pythonic", "[link](there)"},
      {"pythonic", "[f(1)]"},
      {"pythonic", "[f(a=b)]"},
      {"pythonic", "[f(a=1 + 1)]"},
      {"pythonic", "[f(a=" + std::string(999, '[') + std::string(999, ']') + ")]"},
      {"pythonic", "[f(a='it)]"},
      {"qwen3_coder", "<tool_call>\n{}\n</tool_call>"},
      {"deepseek_v3", "<｜tool▁calls▁begin｜>no"},
  };
  for (const auto& [format, text] : examples) {
    EXPECT_EQ(parse(with_tools(format), text), "say«" + text + "»");
  }
}

TEST(ReplyParser, PassesOnWhatIsSettledAtOnce) {
  const auto so_far = [](const ReplySyntax& syntax, const std::string& text) {
    return show(ReplyParser(syntax).push(text));
  };
  const std::string body = R"({"s": ")" + std::string(200, 'x');
  EXPECT_EQ(so_far(with_tools("hermes"), "a <b <tool"), "say«a <b »");
  EXPECT_EQ(so_far(with_tools("hermes"), R"(<tool_call>{"name": "f", "arguments": )" + body),
            "f#0«" + body + "»");
  EXPECT_EQ(so_far(with_tools("llama3_json"), R"({"age": 3)"), R"(say«{"age": 3»)");
  EXPECT_EQ(so_far(with_tools("qwen3_coder"), "<function=f><parameter=s>ab\n<"),
            R"(f#0«{"s": "ab»)");
  EXPECT_EQ(so_far(with_reasoning("qwen3"), "<think>a</th"), "think«a»");
}

TEST(ReplyParser, ACallThatALimitCutsStaysUnfinished) {
  const std::string start = R"(<tool_call>{"name": "f", "arguments": {"n": 1)";
  EXPECT_EQ(parse(with_tools("hermes"), start, true), R"(f#0«{"n": 1»)");
  EXPECT_EQ(parse(with_tools("hermes"), start + "}}</tool", true), R"(f#0«{"n": 1}»)");
  EXPECT_EQ(parse(with_tools("hermes"), R"(<tool_call>{"na)", true), R"(say«<tool_call>{"na»)");
  EXPECT_EQ(parse(with_tools("qwen3_coder"), "<function=f><parameter=s>a</parameter>", true),
            R"(f#0«{"s": "a"»)");
}

TEST(ReplyParser, ReadsForcedCalls) {
  ReplySyntax named = with_reasoning("qwen3", with_tools(named_tool_format()));
  named.named_tool = "f";
  EXPECT_EQ(parse(named, "<think>a</think>\n\n{\"n\": 1}"), R"(think«a»f#0«{"n": 1}»)");
  EXPECT_EQ(parse(with_tools(required_tool_format()), R"([{"name": "f", "parameters": {}}])"),
            "f#0«{}»");
}

TEST(ReplyParser, SetsReasoningApart) {
  const std::vector<Example> examples = {
      {"deepseek_r1", "<think>\na\n</think>\n\nb</think>", "think«\na\n»say«\n\nb</think>»"},
      {"deepseek_r1", " a</think>b", "think« a»say«b»"},
      {"deepseek_r1", "a <think> </thin", "think«a <think> </thin»"},
      {"qwen3", "\n<think>a</think>", "think«a»"},
      {"qwen3", "<think>a", "think«a»"},
      {"qwen3", " a<think>b</think>", "say« a<think>b</think>»"},
      {"qwen3", "<thin", "say«<thin»"},
      {"granite", "Here's my thought process: a Here is my response: b", "think« a »say« b»"},
      {"granite", "Here is my cat", "say«Here is my cat»"},
  };
  for (const auto& [format, text, parts] : examples) {
    EXPECT_EQ(parse(with_reasoning(format), text), parts);
  }
}

TEST(ReplyParser, CallsInTheReasoningAreOnlyThought) {
  const std::string call = R"(<tool_call>{"name": "f"}</tool_call>)";
  EXPECT_EQ(
      parse(with_reasoning("deepseek_r1", with_tools("hermes")), call + "</think>\n\n" + call),
      "think«" + call + "»f#0«{}»");
}

TEST(ReplyParser, AnUnknownFormatListsTheKnown) {
  try {
    find_tool_format("hermez");
    FAIL();
  } catch (const Error& error) {
    EXPECT_TRUE(std::string_view(error.what()).find("hermes, granite") != std::string_view::npos);
  }
}

// Valid replies with random damage: pieces cut out, repeated, and long enough to be streamed.
std::string garble(std::string text, std::mt19937& random) {
  for (size_t edits = random() % 4; edits > 0 && !text.empty(); --edits) {
    const size_t from = random() % text.size();
    const size_t to = random() % text.size();
    const size_t size = random() % 24;
    switch (random() % 4) {
      case 0:
        text.erase(from, size);
        break;
      case 1:
        text.insert(to, text.substr(from, size));
        break;
      case 2:
        text.insert(to, std::string(100 + size * 3, size % 2 == 0 ? ' ' : 'x'));
        break;
      default:
        text.resize(from + 1);
    }
  }
  return text;
}

TEST(ReplyParser, AnySplitOfAnyTextGivesTheWholeReply) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 4000; ++trial) {
    const Example& example = calls()[trial % calls().size()];
    const bool reasons = random() % 3 == 0;
    const ReplySyntax tools = with_tools(example.format);
    const ReplySyntax syntax =
        reasons ? with_reasoning(random() % 2 == 0 ? "qwen3" : "deepseek_r1", tools) : tools;
    const std::string text = garble((reasons ? "<think>a</think>\n" : "") + example.text, random);
    const bool is_cut = random() % 2 == 0;
    const Parts whole = ReplyParser(syntax).finish(text, is_cut);
    ASSERT_EQ(parse_in_pieces(syntax, text, is_cut, [&] { return random() % 7; }), show(whole))
        << text;
    if (!reasons && whole.size() == 1 && whole[0].kind == Kind::content) {
      ASSERT_EQ(whole[0].text, text);
    }
  }
}

}  // namespace
}  // namespace tokenmill
