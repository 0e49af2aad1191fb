#include "server/translated_chat.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

namespace tokenmill {
namespace {

// They ask for what only a chat completion's reply can carry.
constexpr std::array<std::string_view, 5> kChatReplyFields = {"echo", "logprobs", "top_logprobs",
                                                              "prompt_logprobs", "stream_options"};

Json content_json(std::vector<Json> parts) {
  if (parts.empty()) return "";
  if (parts.size() == 1 && parts.front().contains("text")) return std::move(parts.front()["text"]);
  return parts;
}

}  // namespace

TranslatedChat::TranslatedChat(const Field& source, std::string prompt_field,
                               std::initializer_list<std::string_view> own_fields)
    : prompt_field_(std::move(prompt_field)) {
  if (source["n"].value_or(1) != 1) {
    throw InvalidRequest("n", "'n' must be 1, as this route returns one reply.");
  }
  auto& members = body_.get_ref<Json::object_t&>();
  members.reserve(source.json().size());
  for (const auto& [key, value] : source.json().items()) {
    const bool is_own = std::ranges::count(own_fields, key) > 0 || key == "messages";
    if (!is_own && std::ranges::count(kChatReplyFields, key) == 0) members.emplace_back(key, value);
  }
  body_["messages"] = Json::array();
  origins_.add("messages", prompt_field_);
}

void TranslatedChat::set(const std::string& key, Json value, const std::string& origin) {
  body_[key] = std::move(value);
  if (key != origin) origins_.add(key, origin);
}

void TranslatedChat::add_turn(Turn turn) {
  Json message = {{"role", turn.role}, {"content", content_json(std::move(turn.parts))}};
  if (!turn.reasoning.empty()) message["reasoning_content"] = std::move(turn.reasoning);
  if (!turn.calls.empty()) message["tool_calls"] = std::move(turn.calls);
  if (turn.role == "tool") message["tool_call_id"] = std::move(turn.tool_call_id);
  Json& messages = body_["messages"];
  origins_.add(fmt::format("messages[{}]", messages.size()), std::move(turn.origin));
  messages.push_back(std::move(message));
}

void TranslatedChat::add_tool(const Field& tool, const Field& parameters) {
  Json function = {{"name", tool["name"].as<std::string>()}};
  if (const Field text = tool["description"]) function["description"] = text.as<std::string>();
  if (parameters) function["parameters"] = *parameters.object();
  Json& tools = body_["tools"];
  const std::string path = fmt::format("tools[{}]", tools.size());
  origins_.add(path, tool.path());
  origins_.add(path + ".function.name", tool["name"].path());
  origins_.add(path + ".function.parameters", parameters.path());
  tools.push_back({{"type", "function"}, {"function", std::move(function)}});
}

void TranslatedChat::default_template_variable(const std::string& name, bool value) {
  Json& variables = body_["chat_template_kwargs"];
  if (!Field(&variables, "chat_template_kwargs")[name]) variables[name] = value;
}

ChatRequest TranslatedChat::read_request(ServedModel& model, const Field& limit) const {
  if (limit.value_or(1) < 1) limit.refuse("at least 1");
  std::optional<ChatRequest> request;
  origins_.in_clients_terms([&] { request.emplace(read_chat_request(model, Field(&body_))); });
  GenerationRequest& generation = request->generation;
  generation.fields.prompt = prompt_field_;
  if (limit && !generation.sampling.max_tokens) {
    generation.sampling.max_tokens = limit.as<int>();
    generation.shrinks_max_tokens = true;
  }
  return std::move(*request);
}

Prompt TranslatedChat::read_prompt(ServedModel& model) const {
  Prompt prompt;
  origins_.in_clients_terms([&] { prompt = read_chat_prompt(model, Field(&body_)); });
  return prompt;
}

Json text_part(std::string text) { return {{"type", "text"}, {"text", std::move(text)}}; }

Json image_part(std::string url) {
  return {{"type", "image_url"}, {"image_url", {{"url", std::move(url)}}}};
}

void Turn::add_call(const std::string& id, const std::string& name, const std::string& arguments) {
  calls.push_back(
      {{"id", id}, {"type", "function"}, {"function", {{"name", name}, {"arguments", arguments}}}});
}

Field required(Field field) {
  field.json();
  return field;
}

void refuse_type(const Field& holder, std::string_view supported) {
  const Field type = holder["type"];
  throw InvalidRequest(type.path(), "'{}' is \"{:.60}\", which is not supported here. Use {}.",
                       type.path(), type.as<std::string>(), supported);
}

}  // namespace tokenmill
