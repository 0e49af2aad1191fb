#include "frontend/chat_tools.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/json.h"

namespace tokenmill {
namespace {

using Choice = ChatTools::Choice;

void require_function_type(const Field& field) {
  if (const Field type = field["type"]; type && type.json() != "function")
    type.refuse("'function'");
}

ChatTools::Tool read_tool(const Field& tool) {
  require_function_type(tool);
  const Field name = tool["function"]["name"];
  if (name.as<std::string>().empty()) name.refuse("a name");
  return {name.as<std::string>(), tool["function"]["parameters"].object()};
}

Choice read_choice(const Field& choice) {
  if (!choice || choice.json() == "auto") return Choice::automatic;
  if (choice.json() == "none") return Choice::none;
  if (choice.json() == "required") return Choice::required;
  if (!choice.json().is_object()) choice.refuse("'none', 'auto', 'required' or a named function");
  require_function_type(choice);
  return Choice::named;
}

ChatTools::Tool find_named(const std::vector<ChatTools::Tool>& tools, const Field& choice) {
  const auto name = choice["function"]["name"].as<std::string>();
  const auto tool = std::ranges::find(tools, name, &ChatTools::Tool::name);
  if (tool != tools.end()) return *tool;
  throw InvalidRequest(choice.path(), "'tool_choice' names '{:.64}', which is not among 'tools'.",
                       name);
}

// Arguments are always an object, and a tool that describes none takes none.
std::string arguments_schema(const ChatTools::Tool& tool) {
  if (tool.parameters == nullptr || tool.parameters->empty()) {
    return R"({"type": "object", "additionalProperties": false})";
  }
  Json schema = *tool.parameters;
  if (schema.emplace("type", "object").first.value() != "object") {
    throw InvalidRequest("tools", "The parameters of the tool '{:.64}' must be of type 'object'.",
                         tool.name);
  }
  return dump_json(schema);
}

// In Lark each schema is a root of its own, so the tools' $defs and $refs cannot clash.
std::string call_list_grammar(const ChatTools& tools) {
  std::string rules;
  std::vector<std::string> calls;
  for (const ChatTools::Tool& tool : tools.callable) {
    const size_t index = calls.size();
    const std::string head = fmt::format(R"({{"name": {}, "parameters": )", dump_json(tool.name));
    calls.push_back(fmt::format(R"({} arguments{} "}}")", dump_json(head), index));
    rules += fmt::format("arguments{}: %json {}\n", index, arguments_schema(tool));
  }
  return fmt::format("start: \"[\" call {} \"]\"\ncall: {}\n{}",
                     tools.parallel ? R"((", " call)*)" : "", fmt::join(calls, " | "), rules);
}

}  // namespace

ChatTools read_chat_tools(const Field& body) {
  if (const Field legacy = body["functions"]; legacy.size() > 0) {
    throw InvalidRequest(legacy.path(), "'functions' is not supported: use 'tools'.");
  }
  if (const Field legacy = body["function_call"]; legacy && !legacy.is_string()) {
    throw InvalidRequest(legacy.path(), "'function_call' is not supported: use 'tool_choice'.");
  }
  const Field list = body["tools"];
  const Field choice = body["tool_choice"];
  ChatTools tools{.choice = read_choice(choice),
                  .parallel = body["parallel_tool_calls"].value_or(true)};
  for (size_t i = 0; i < list.size(); ++i) tools.callable.push_back(read_tool(list.item(i)));
  if (tools.callable.empty()) {
    if (tools.is_forced()) throw InvalidRequest(choice.path(), "'tool_choice' needs 'tools'.");
    tools.choice = Choice::none;
  }
  if (tools.choice == Choice::named) tools.callable = {find_named(tools.callable, choice)};
  return tools;
}

GrammarSpec forced_call_grammar(const ChatTools& tools) {
  const bool is_named = tools.choice == Choice::named;
  return {.kind = is_named ? GrammarSpec::Kind::json_schema : GrammarSpec::Kind::grammar,
          .text = is_named ? arguments_schema(tools.callable.front()) : call_list_grammar(tools),
          .field = "tools"};
}

}  // namespace tokenmill
