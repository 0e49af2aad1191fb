#include "text/parsers/tool_formats.h"

#include "text/parsers/format_lookup.h"

namespace tokenmill {
namespace {

using Kind = CallElement::Kind;

constexpr CallElement kName{.kind = Kind::name};
constexpr CallElement kIgnoredWord{.kind = Kind::ignored_word};
constexpr CallElement kJsonCall{.kind = Kind::arguments, .make_reader = json_call};
constexpr CallElement kJsonArguments{.kind = Kind::arguments, .make_reader = json_arguments};
constexpr CallElement kPythonArguments{.kind = Kind::arguments, .make_reader = python_arguments};
constexpr CallElement kXmlArguments{.kind = Kind::arguments, .make_reader = xml_arguments};

CallElement mark(std::string_view text) { return {.kind = Kind::mark, .mark = text}; }
CallElement maybe(std::string_view text) { return {.kind = Kind::optional_mark, .mark = text}; }

CallList json_array() {
  return {.open = "[", .call = {kJsonCall}, .separator = ",", .close = {"]"}};
}

ToolFormat deepseek(std::string_view name, std::vector<CallElement> call) {
  constexpr std::string_view kCallBegin = "<｜tool▁call▁begin｜>";
  call.push_back(maybe("<｜tool▁call▁end｜>"));
  return {.names = {name},
          .openers = {"<｜tool▁calls▁begin｜>"},
          .lists = {{.open = kCallBegin,
                     .call = std::move(call),
                     .separator = kCallBegin,
                     .close = {"<｜tool▁calls▁end｜>"}}}};
}

std::vector<ToolFormat> all_formats() {
  const CallElement deepseek_separator = mark("<｜tool▁sep｜>");
  return {
      {.names = {"hermes"},
       .openers = {"<tool_call>"},
       .lists = {{.call = {kJsonCall, maybe("</tool_call>")}}}},
      {.names = {"granite"},
       .openers = {"<|tool_call|>", "<tool_call>"},
       .opener_is_optional = true,
       .lists = {json_array()}},
      {.names = {"llama3_json", "llama4_json"},
       .openers = {"<|python_tag|>"},
       .opener_is_optional = true,
       .lists = {{.call = {kJsonCall}, .separator = ";"}}},
      {.names = {"mistral"},
       .openers = {"[TOOL_CALLS]"},
       .lists = {json_array(),
                 {.call = {kName, maybe("[CALL_ID]"), kIgnoredWord, maybe("[ARGS]"),
                           kJsonArguments}}},
       .has_short_ids = true},
      {.names = {"pythonic", "llama4_pythonic"},
       .openers = {"<|python_start|>", "<|python_tag|>"},
       .opener_is_optional = true,
       .lists = {{.open = "[",
                  .call = {kName, kPythonArguments},
                  .separator = ",",
                  .close = {"]", "<|python_end|>"}}}},
      // These models sometimes leave out the outer tag.
      {.names = {"qwen3_coder", "qwen3_xml"},
       .openers = {"<tool_call>", "<function="},
       .lists = {{.call = {maybe("<function="), kName, mark(">"), kXmlArguments,
                           maybe("</function>"), maybe("</tool_call>")}}}},
      deepseek("deepseek_v3", {kIgnoredWord, deepseek_separator, kName, maybe("```json"),
                               kJsonArguments, maybe("```")}),
      deepseek("deepseek_v31", {kName, deepseek_separator, kJsonArguments}),
  };
}

// The grammar vouches for the arguments, so none are held back.
ToolFormat forced_format(CallList list) {
  return {.opener_is_optional = true, .lists = {std::move(list)}, .probation_bytes = 0};
}

}  // namespace

std::vector<std::string_view> ToolFormat::marks() const {
  std::vector<std::string_view> all = openers;
  for (const CallList& list : lists) {
    all.insert(all.end(), {list.open, list.separator});
    all.insert(all.end(), list.close.begin(), list.close.end());
    for (const CallElement& element : list.call) all.push_back(element.mark);
  }
  std::erase(all, "");
  return all;
}

const ToolFormat& find_tool_format(std::string_view name) {
  static const std::vector<ToolFormat> formats = all_formats();
  return find_format(formats, name, "--tool-call-parser");
}

const ToolFormat& required_tool_format() {
  static const ToolFormat format = forced_format(json_array());
  return format;
}

const ToolFormat& named_tool_format() {
  static const ToolFormat format = forced_format({.call = {kJsonArguments}});
  return format;
}

}  // namespace tokenmill
