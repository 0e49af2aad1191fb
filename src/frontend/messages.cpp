#include "frontend/messages.h"

#include <fmt/format.h>

#include "base/json.h"
#include "frontend/json_fields.h"

namespace tokenmill {
namespace {

std::string text_of_part(const Field& part) {
  if (part.is_string()) return part.as<std::string>();
  const auto type = part["type"].value_or<std::string>("text");
  if (type == "text" || type == "input_text" || type == "output_text") {
    for (const char* media : {"image_url", "video_url", "audio_url", "input_audio"}) {
      if (part[media] && !part["text"]) {
        throw InvalidRequest(part.path(), "Content of type '{}' is not supported.", media);
      }
    }
    return part["text"].as<std::string>();
  }
  if (type == "refusal" || type == "thinking") return part[type].as<std::string>();
  throw InvalidRequest(part.path(), "Content of type '{:.40}' is not supported.", type);
}

Json normalize_content(const Field& content, MessageStyle style) {
  std::vector<std::string> texts;
  if (content.is_string()) {
    texts.push_back(content.as<std::string>());
  } else {
    if (content && !content.is_list()) content.refuse("a string or a list of parts");
    for (size_t i = 0; i < content.size(); ++i) texts.push_back(text_of_part(content.item(i)));
  }
  if (!style.content_parts) return fmt::to_string(fmt::join(texts, "\n"));
  Json parts = Json::array();
  for (std::string& text : texts) parts.push_back({{"type", "text"}, {"text", std::move(text)}});
  return parts;
}

// The API carries arguments as JSON text, and templates expect the object.
Json parse_arguments(const Field& arguments) {
  if (!arguments) return Json::object();
  if (!arguments.is_string()) return arguments.json();
  const auto text = arguments.as<std::string>();
  try {
    return text.empty() ? Json::object() : parse_json(text);
  } catch (const Error& error) {
    throw InvalidRequest(arguments.path(), "'{}' holds {}", arguments.path(), error.what());
  }
}

Json normalize_tool_calls(const Field& calls) {
  Json result = *calls.list_of_objects();
  for (size_t i = 0; i < calls.size(); ++i) {
    const Field function = calls.item(i)["function"];
    result[i]["function"]["name"] = function["name"].as<std::string>();
    result[i]["function"]["arguments"] = parse_arguments(function["arguments"]);
  }
  return result;
}

// Templates test whether a key is there, so null and empty members are left out.
Json normalize_message(const Field& message, MessageStyle style) {
  auto role = message["role"].as<std::string>();
  if (role == "developer" && !style.developer_role) role = "system";
  Json result = {{"role", role}, {"content", normalize_content(message["content"], style)}};
  if (message["tool_calls"].size() > 0) {
    result["tool_calls"] = normalize_tool_calls(message["tool_calls"]);
  }
  for (const char* key : {"tool_call_id", "name", "reasoning", "reasoning_content"}) {
    if (const Field member = message[key]) result[key] = member.as<std::string>();
  }
  return result;
}

}  // namespace

Json normalize_messages(const Json& messages, MessageStyle style) {
  const Field list(&messages, "messages");
  if (list.size() == 0) throw InvalidRequest("messages", "'messages' must not be empty.");
  Json result = Json::array();
  for (size_t i = 0; i < list.size(); ++i) result.push_back(normalize_message(list.item(i), style));
  return result;
}

}  // namespace tokenmill
