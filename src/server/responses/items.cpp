#include "server/responses/items.h"

#include <utility>

namespace tokenmill::responses {
namespace {

Json read_part(const Field& part) {
  const auto type = part["type"].as<std::string>();
  if (type == "input_text" || type == "output_text" || type == "text") {
    return text_part(part["text"].as<std::string>());
  }
  if (type == "refusal") return text_part(part["refusal"].as<std::string>());
  if (type == "input_image") return image_part(part["image_url"].as<std::string>());
  refuse_type(part, "input_text, output_text or input_image");
}

void add_content(const Field& content, Turn& turn) {
  if (content.is_string()) return turn.parts.push_back(text_part(content.as<std::string>()));
  if (!content.is_list()) content.refuse("a string or a list of parts");
  for (size_t i = 0; i < content.size(); ++i) turn.parts.push_back(read_part(content.item(i)));
}

bool ends_with_assistant(const std::vector<Turn>& turns) {
  return !turns.empty() && turns.back().role == "assistant";
}

void add_message(const Field& item, std::vector<Turn>& turns) {
  const auto role = item["role"].as<std::string>();
  if (role != "user" && role != "assistant" && role != "system" && role != "developer") {
    item["role"].refuse("user, assistant, system or developer");
  }
  const bool goes_on = role == "assistant" && ends_with_assistant(turns) &&
                       (turns.back().parts.empty() || !turns.back().calls.empty());
  if (!goes_on) turns.push_back({role, item.path()});
  add_content(item["content"], turns.back());
}

// OpenAI's own models give only a summary, or nothing that can be read.
void add_reasoning(const Field& item, std::vector<Turn>& turns) {
  const Field parts = item["content"].size() > 0 ? item["content"] : item["summary"];
  std::string text;
  for (size_t i = 0; i < parts.size(); ++i) text += parts.item(i)["text"].as<std::string>();
  if (text.empty()) return;
  turns.push_back({.role = "assistant", .origin = item.path(), .reasoning = std::move(text)});
}

void add_call(const Field& item, std::vector<Turn>& turns) {
  const auto arguments = item["arguments"].as<std::string>();
  if (!ends_with_assistant(turns)) turns.push_back({"assistant", item.path()});
  // Only a call of the model's own has a status. If it was cut or garbled, no client can mend it.
  if (item["status"] && !Json::accept(arguments)) return;
  turns.back().add_call(item["call_id"].as<std::string>(), item["name"].as<std::string>(),
                        arguments);
}

void add_call_output(const Field& item, std::vector<Turn>& turns) {
  turns.push_back(
      {.role = "tool", .origin = item.path(), .tool_call_id = item["call_id"].as<std::string>()});
  add_content(item["output"], turns.back());
}

}  // namespace

void add_item(const Field& item, std::vector<Turn>& turns) {
  const auto type = item["type"].value_or<std::string>("message");
  if (type == "message") return add_message(item, turns);
  if (type == "reasoning") return add_reasoning(item, turns);
  if (type == "function_call") return add_call(item, turns);
  if (type == "function_call_output") return add_call_output(item, turns);
  refuse_type(item, "message, reasoning, function_call or function_call_output");
}

bool is_unfinished_reply(const Field& item) {
  const auto status = item["status"].value_or<std::string>("");
  return item["role"].value_or<std::string>("") == "assistant" &&
         (status == "in_progress" || status == "incomplete");
}

}  // namespace tokenmill::responses
