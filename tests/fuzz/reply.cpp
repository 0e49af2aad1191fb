// An input is what a model wrote, after a line that names its formats of tool calls and reasoning.

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "fuzz/entry_points.h"
#include "text/parsers/reply_parser.h"

namespace tokenmill {
namespace {

using Parts = std::vector<ReplyPart>;

ReplySyntax syntax_named_in(std::string_view line) {
  static const Json parameters = parse_json(R"({"properties": {"s": {"type": "string"},
      "n": {"type": "number"}, "b": {"type": "boolean"}, "o": {"type": ["object", "null"]}}})");
  const auto names = [line](std::string_view word) { return line.find(word) != line.npos; };
  ReplySyntax syntax{.named_tool = "f"};
  syntax.tools.add("f", &parameters);
  for (const char* name : {"hermes", "granite", "llama3_json", "mistral", "pythonic", "qwen3_xml",
                           "deepseek_v3", "deepseek_v31"}) {
    if (names(name)) syntax.tool_format = &find_tool_format(name);
  }
  if (names("required")) syntax.tool_format = &required_tool_format();
  if (names("named")) syntax.tool_format = &named_tool_format();
  for (const char* name : {"deepseek_r1", "qwen3", "granite"}) {
    if (!names(std::string("+") + name)) continue;
    syntax.reasoning = &find_reasoning_format(name);
    syntax.reasoning_start = syntax.reasoning->usual_start;
  }
  return syntax;
}

// As a client joins a stream. The ids are random.
void join(Parts& joined, const Parts& parts) {
  for (const ReplyPart& part : parts) {
    if (!joined.empty() && joined.back().kind == part.kind && !part.opens_call()) {
      joined.back().text += part.text;
    } else {
      joined.emplace_back(part).call_id.clear();
    }
  }
}

Parts parse(const ReplySyntax& syntax, std::string_view text, size_t piece, bool is_cut) {
  ReplyParser parser(syntax);
  Parts joined;
  for (; text.size() > piece; text.remove_prefix(piece)) {
    join(joined, parser.push(text.substr(0, piece)));
  }
  join(joined, parser.finish(text, is_cut));
  return joined;
}

}  // namespace
}  // namespace tokenmill

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tokenmill;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::string_view line = input.substr(0, input.find('\n'));
  const std::string_view text = input.substr(std::min(size, line.size() + 1));
  const ReplySyntax syntax = syntax_named_in(line);
  const bool is_cut = line.ends_with("cut");
  const Parts whole = parse(syntax, text, size, is_cut);
  for (const size_t piece : {size_t{1}, 2 + size % 13}) {
    check(parse(syntax, text, piece, is_cut) == whole, "a stream joins to the whole reply");
  }
  return 0;
}
