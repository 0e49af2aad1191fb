#include "frontend/messages.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/json.h"

namespace tokenmill {
namespace {

// As in vLLM, a part without a type is known by its member.
std::string type_of_part(const Field& part) {
  if (part.is_string()) return "text";
  if (const Field type = part["type"]) return type.as<std::string>();
  for (const char* media : {"image_url", "video_url", "audio_url", "input_audio"}) {
    if (part[media]) return media;
  }
  return "text";
}

bool is_image(const Field& part) {
  const std::string type = type_of_part(part);
  return type == "image_url" || type == "input_image";
}

std::string text_of_part(const Field& part) {
  if (part.is_string()) return part.as<std::string>();
  const std::string type = type_of_part(part);
  if (type == "text" || type == "input_text" || type == "output_text") {
    return part["text"].as<std::string>();
  }
  if (type == "refusal" || type == "thinking") return part[type].as<std::string>();
  throw InvalidRequest(part.path(), "Content of type '{:.40}' is not supported.", type);
}

std::vector<Field> parts_of(const Field& message) {
  const Field content = message["content"];
  if (content.is_string()) return {content};
  if (content && !content.is_list()) content.refuse("a string or a list of parts");
  std::vector<Field> parts;
  parts.reserve(content.size());
  for (size_t i = 0; i < content.size(); ++i) parts.push_back(content.item(i));
  return parts;
}

Json text_part(std::string text) { return {{"type", "text"}, {"text", std::move(text)}}; }

Json normalize_content(const Field& message, bool is_system, MessageStyle style) {
  const std::vector<Field> parts = parts_of(message);
  const auto image = std::ranges::find_if(parts, is_image);
  if (!style.content_parts) {
    if (image == parts.end()) return text_of_message(message);
    throw InvalidRequest(image->path(),
                         "The chat template takes content as a string, so it cannot place images. "
                         "See --chat-template and --chat-template-content-format.");
  }
  // Some templates read only the first part of a system message.
  if (is_system && image == parts.end()) return Json::array({text_part(text_of_message(message))});
  Json result = Json::array();
  for (const Field& part : parts) {
    result.push_back(is_image(part) ? Json{{"type", "image"}} : text_part(text_of_part(part)));
  }
  return result;
}

// The API carries arguments as JSON text, and templates expect the object.
Json parse_arguments(const Field& arguments) {
  if (!arguments) return Json::object();
  if (!arguments.is_string()) return arguments.json();
  const auto text = arguments.as<std::string>();
  try {
    return text.empty() || text == "null" ? Json::object() : parse_json(text);
  } catch (const Error& error) {
    throw InvalidRequest(arguments.path(), "'{}' holds {}", arguments.path(), error.what());
  }
}

Json normalize_tool_calls(const Field& calls, MessageStyle style) {
  Json result = *calls.list_of_objects();
  for (size_t i = 0; i < calls.size(); ++i) {
    const Field function = calls.item(i)["function"];
    const Field arguments = function["arguments"];
    result[i].emplace("type", "function");
    result[i]["function"]["name"] = function["name"].as<std::string>();
    Json& normalized = result[i]["function"]["arguments"] = parse_arguments(arguments);
    if (style.arguments_as_text) {
      normalized = arguments.is_string() ? arguments.json() : Json(dump_json(normalized));
    }
  }
  return result;
}

// Templates test whether a key is there, so null and empty members are left out.
Json normalize_message(const Field& message, MessageStyle style) {
  auto role = message["role"].as<std::string>();
  if (role == "developer" && !style.developer_role) role = "system";
  Json result = {{"role", role}, {"content", normalize_content(message, role == "system", style)}};
  if (const Field legacy = message["function_call"]) {
    throw InvalidRequest(legacy.path(), "'function_call' is not supported: use 'tool_calls'.");
  }
  if (message["tool_calls"].size() > 0) {
    result["tool_calls"] = normalize_tool_calls(message["tool_calls"], style);
  }
  for (const char* key : {"tool_call_id", "name", "reasoning", "reasoning_content"}) {
    if (const Field member = message[key]) result[key] = member.as<std::string>();
  }
  // GLM-4 and Phi-4-mini read their tools here.
  if (const Field tools = message["tools"]) result["tools"] = tools.json();
  return result;
}

bool is_system(const Json& message) { return message["role"] == "system"; }

void append_content(Json& content, Json addition) {
  if (content.is_string()) {
    content.get_ref<std::string&>() += "\n\n" + addition.get<std::string>();
    return;
  }
  for (size_t i = 0; i < addition.size(); ++i) {
    if (i == 0 && addition[i].contains("text") && !content.empty() &&
        content.back().contains("text")) {
      append_content(content.back()["text"], std::move(addition[i]["text"]));
    } else {
      content.push_back(std::move(addition[i]));
    }
  }
}

}  // namespace

Json normalize_messages(const Json& messages, MessageStyle style) {
  const Field list(&messages, "messages");
  if (list.size() == 0) throw InvalidRequest("messages", "'messages' must not be empty.");
  Json result = Json::array();
  for (size_t i = 0; i < list.size(); ++i) result.push_back(normalize_message(list.item(i), style));
  return result;
}

bool has_later_system_message(const Json& messages) {
  return std::any_of(std::next(messages.begin()), messages.end(), is_system);
}

Json fold_system_messages(Json messages) {
  Json result = Json::array();
  bool follows_system = false;
  for (Json& message : messages) {
    const bool was_system = is_system(message);
    if (was_system && !result.empty() && !is_system(result.back())) message["role"] = "user";
    const bool joins = (was_system || follows_system) && !result.empty() &&
                       result.back()["role"] == message["role"];
    if (joins) {
      append_content(result.back()["content"], std::move(message["content"]));
    } else {
      result.push_back(std::move(message));
    }
    follows_system = was_system;
  }
  return result;
}

std::vector<Field> find_image_urls(const Field& messages) {
  std::vector<Field> urls;
  for (size_t i = 0; i < messages.size(); ++i) {
    for (const Field& part : parts_of(messages.item(i))) {
      if (!is_image(part)) continue;
      const Field image = part["image_url"];
      urls.push_back(image.is_string() ? image : image["url"]);
    }
  }
  return urls;
}

std::string text_of_message(const Field& message) {
  std::vector<std::string> texts;
  for (const Field& part : parts_of(message)) {
    if (!is_image(part)) texts.push_back(text_of_part(part));
  }
  return fmt::to_string(fmt::join(texts, "\n"));
}

}  // namespace tokenmill
