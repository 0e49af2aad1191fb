#include "server/responses/request.h"

#include <algorithm>
#include <utility>

#include "server/responses/items.h"

namespace tokenmill::responses {
namespace {

void add_conversation(const Field& body, const Json& history, TranslatedChat& chat) {
  std::vector<Turn> turns;
  if (auto text = body["instructions"].value_or<std::string>(""); !text.empty()) {
    turns.push_back({"system", "instructions", {text_part(std::move(text))}});
  }
  for (const Json& item : history) add_item(Field(&item, "previous_response_id"), turns);

  const Field input = body["input"];
  if (input.is_string()) {
    turns.push_back({"user", "input", {text_part(input.as<std::string>())}});
  } else if (!input.is_list()) {
    input.refuse("a string or a list of items");
  } else if (input.size() > 0) {
    for (size_t i = 0; i < input.size(); ++i) add_item(required(input.item(i)), turns);
    const Field last = input.item(input.size() - 1);
    if (is_unfinished_reply(last)) chat.set("continue_final_message", true, last.path());
  }
  for (Turn& turn : turns) chat.add_turn(std::move(turn));
}

void add_tools(const Field& tools, TranslatedChat& chat) {
  for (size_t i = 0; i < tools.size(); ++i) {
    const Field tool = tools.item(i);
    if (tool["type"].as<std::string>() != "function") refuse_type(tool, "function");
    chat.add_tool(tool, tool["parameters"]);
  }
}

Json tool_choice_json(const Field& choice) {
  if (choice.is_string()) return choice.json();
  if (choice["type"].as<std::string>() != "function") refuse_type(choice, "function");
  return {{"type", "function"}, {"function", {{"name", choice["name"].as<std::string>()}}}};
}

Json response_format_json(const Field& format) {
  const auto type = format["type"].as<std::string>();
  if (type == "text" || type == "json_object") return {{"type", type}};
  if (type != "json_schema") refuse_type(format, "text, json_object or json_schema");
  return {{"type", type},
          {"json_schema",
           {{"name", format["name"].value_or<std::string>("output")},
            {"schema", format["schema"].json()}}}};
}

void set_logprobs(const Field& body, TranslatedChat& chat) {
  const auto included = body["include"].value_or<std::vector<std::string>>({});
  const int count = body["top_logprobs"].value_or(0);
  if (count == 0 && std::ranges::count(included, "message.output_text.logprobs") == 0) return;
  chat.set("logprobs", true, "include");
  chat.set("top_logprobs", count, "top_logprobs");
}

void set_truncation(const Field& body, int max_model_len, TranslatedChat& chat) {
  const Field truncation = body["truncation"];
  const auto mode = truncation.value_or<std::string>("disabled");
  if (mode == "disabled") return;
  if (mode != "auto") truncation.refuse("auto or disabled");
  // A generous limit is no reason to cut a prompt, so the reply is sure of only a share.
  const int share = std::max(1, max_model_len / 8);
  const int room = std::clamp(body["max_output_tokens"].value_or(share), 1, share);
  chat.set("truncate_prompt_tokens", max_model_len - room, truncation.path());
}

// They name things that only OpenAI keeps.
void refuse_hosted_state(const Field& body) {
  for (const char* name : {"prompt", "conversation"}) {
    if (body[name]) throw InvalidRequest(name, "'{}' is not supported. Send the 'input'.", name);
  }
}

}  // namespace

TranslatedChat translate(const Field& body, const Json& history, int max_model_len) {
  refuse_hosted_state(body);
  TranslatedChat chat(body, "input",
                      {"input", "instructions", "tools", "tool_choice", "text", "reasoning"});
  add_conversation(body, history, chat);
  add_tools(body["tools"], chat);
  if (const Field choice = body["tool_choice"]) {
    chat.set("tool_choice", tool_choice_json(choice), choice.path());
  }
  if (const Field format = body["text"]["format"]) {
    chat.set("response_format", response_format_json(format), format.path());
  }
  if (const Field effort = body["reasoning"]["effort"]) {
    chat.set("reasoning_effort", effort.as<std::string>(), effort.path());
  }
  set_logprobs(body, chat);
  set_truncation(body, max_model_len, chat);
  return chat;
}

Json input_items(const Field& body) {
  const Json& input = body["input"].json();
  return input.is_string() ? Json::array({{{"role", "user"}, {"content", input}}}) : input;
}

}  // namespace tokenmill::responses
