#include "server/anthropic/request.h"

#include <utility>

#include "server/anthropic/conversation.h"

namespace tokenmill::anthropic {
namespace {

void add_tools(const Field& tools, TranslatedChat& chat) {
  for (size_t i = 0; i < tools.size(); ++i) {
    const Field tool = tools.item(i);
    // The other types are tools that Anthropic runs, or whose schemas only its models know.
    if (tool["type"].value_or<std::string>("custom") != "custom") refuse_type(tool, "custom");
    chat.add_tool(tool, required(tool["input_schema"]));
  }
}

Json tool_choice_json(const Field& choice) {
  auto type = choice["type"].as<std::string>();
  if (type == "auto" || type == "none") return type;
  if (type == "any") return "required";
  if (type != "tool") refuse_type(choice, "auto, any, tool or none");
  return {{"type", "function"}, {"function", {{"name", choice["name"].as<std::string>()}}}};
}

void set_tool_choice(const Field& choice, TranslatedChat& chat) {
  if (!choice) return;
  chat.set("tool_choice", tool_choice_json(choice), choice.path());
  const Field one_call = choice["disable_parallel_tool_use"];
  if (one_call) chat.set("parallel_tool_calls", !one_call.as<bool>(), one_call.path());
}

void set_thinking(const Field& thinking, TranslatedChat& chat) {
  if (!thinking) return;
  const bool is_on = thinking["type"].as<std::string>() != "disabled";
  // Qwen's templates read the first, and DeepSeek's and Granite's the second.
  for (const char* name : {"enable_thinking", "thinking"}) {
    chat.default_template_variable(name, is_on);
  }
}

void set_output(const Field& body, TranslatedChat& chat) {
  const Field config = body["output_config"];
  if (const Field effort = config["effort"]) {
    chat.set("reasoning_effort", effort.as<std::string>(), effort.path());
  }
  const Field format = config["format"] ? config["format"] : body["output_format"];
  if (!format) return;
  if (format["type"].value_or<std::string>("json_schema") != "json_schema") {
    refuse_type(format, "json_schema");
  }
  const Json schema = {{"name", "output"}, {"schema", format["schema"].json()}};
  chat.set("response_format", {{"type", "json_schema"}, {"json_schema", schema}}, format.path());
}

}  // namespace

TranslatedChat translate(const Field& body) {
  if (body["mcp_servers"].size() > 0) {
    throw InvalidRequest("mcp_servers",
                         "'mcp_servers' is not supported: the server runs no tools.");
  }
  TranslatedChat chat(body, "messages",
                      {"system", "max_tokens", "tools", "tool_choice", "thinking"});
  add_conversation(body["system"], body["messages"], chat);
  add_tools(body["tools"], chat);
  set_tool_choice(body["tool_choice"], chat);
  set_thinking(body["thinking"], chat);
  set_output(body, chat);
  if (const Field stop = body["stop_sequences"]) {
    chat.set("stop", stop.as<std::vector<std::string>>(), stop.path());
  }
  return chat;
}

}  // namespace tokenmill::anthropic
