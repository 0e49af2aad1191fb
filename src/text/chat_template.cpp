#include "text/chat_template.h"

#include <map>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/json.h"
#include "base/log.h"
#include "bridge/call.h"
#include "text/tokenizer_config.h"

namespace tokenmill {
namespace {

// Marks where the final message ends in the rendered text. Its trailing space survives only if
// the template does not trim the message.
constexpr std::string_view kEndMark = "CONTINUE_FINAL_MESSAGE_TAG ";
constexpr std::string_view kSpaces = " \t\n\v\f\r";

// A compiled template, or the reason why there is none.
struct Program {
  Program(std::string_view source, int64_t max_steps) {
    try {
      bridge::Template* compiled = nullptr;
      bridge::call(bridge::tokenmill_template_new, bridge::borrow(source), max_steps, &compiled,
                   &traits);
      handle.reset(compiled, bridge::tokenmill_template_free);
    } catch (const Error& error) {
      failure = fmt::format("the chat template does not compile: {}", error.what());
    }
  }

  std::shared_ptr<bridge::Template> handle;
  bridge::TemplateTraits traits{};
  std::string failure;
};

// Guides give these with the folder that they have in vLLM's image, so any folder will do.
std::optional<std::string> find_builtin(const std::filesystem::path& path) {
  static const std::map<std::string, std::string_view> builtins = {
#include "builtin_templates.inc"
  };
  const auto found = builtins.find(path.filename());
  if (found == builtins.end()) return std::nullopt;
  if (path.has_parent_path()) {
    log::warning("There is no file {}; using the built-in template of that name", path.string());
  }
  return std::string(found->second);
}

std::string read_replacement(std::string_view file_or_text) {
  std::error_code too_long_for_a_path;
  if (std::filesystem::exists(file_or_text, too_long_for_a_path)) {
    return read_text_file(file_or_text);
  }
  if (file_or_text.find_first_of("{}\n") == std::string_view::npos) {
    if (auto builtin = find_builtin(file_or_text)) return std::move(*builtin);
    throw Error("the chat template '{}' is neither an existing file, a built-in one nor Jinja text",
                file_or_text);
  }
  return std::string(file_or_text);
}

// Transformers drops a message's null fields, and gives reasoning both names that templates read.
Json normalize_message(const Json& message) {
  if (!message.is_object()) throw InvalidRequest("messages", "each message must be an object");
  Json::object_t fields;
  for (const auto& [key, value] : message.items()) {
    if (!value.is_null()) fields.emplace_back(key, value);
  }
  Json result = std::move(fields);
  for (const char* name : {"reasoning_content", "thinking", "reasoning"}) {
    if (!result.contains(name)) continue;
    const Json reasoning = result[name];
    result.emplace("thinking", Json(reasoning));
    result["reasoning_content"] = reasoning;
    break;
  }
  return result;
}

void mark_end_of_final_message(Json& messages) {
  Json* text = messages.empty() ? nullptr : &messages.back()["content"];
  if (text != nullptr && text->is_array()) {
    for (Json& part : *std::exchange(text, nullptr)) {
      if (part.contains("text")) text = &part["text"];
    }
  }
  if (text == nullptr || !text->is_string()) {
    throw InvalidRequest("continue_final_message", "the final message has no text to continue");
  }
  text->get_ref<std::string&>() += kEndMark;
}

void cut_at_end_mark(std::string& prompt) {
  const size_t end = prompt.rfind(kEndMark.substr(0, kEndMark.size() - 1));
  if (end == std::string::npos) {
    throw InvalidRequest("continue_final_message",
                         "the chat template leaves out the final message, so it cannot continue");
  }
  const bool was_trimmed = !std::string_view(prompt).substr(end).starts_with(kEndMark);
  prompt.resize(end);
  if (was_trimmed) prompt.resize(prompt.find_last_not_of(kSpaces) + 1);
}

Json conversation_variables(const ChatInput& input) {
  Json messages = Json::array();
  for (const Json& message : input.messages) messages.push_back(normalize_message(message));
  if (input.continue_final_message) mark_end_of_final_message(messages);
  Json variables = Json::object();
  variables["messages"] = std::move(messages);
  variables["add_generation_prompt"] = input.add_generation_prompt;
  if (input.tools != nullptr) variables["tools"] = *input.tools;
  if (input.documents != nullptr) variables["documents"] = *input.documents;
  return variables;
}

}  // namespace

struct ChatTemplate::State {
  std::string special_tokens;
  Program plain;
  std::optional<Program> with_tools;
};

ChatTemplate::ChatTemplate(std::shared_ptr<const State> state) : state_(std::move(state)) {}

std::optional<ChatTemplate> ChatTemplate::load(const std::filesystem::path& folder,
                                               std::string_view replacement, int64_t max_steps) {
  const std::map<std::string, std::string> templates = read_chat_templates(folder);
  if (!replacement.empty()) {
    const auto named = templates.find(std::string(replacement));
    return from_text(folder,
                     named != templates.end() ? named->second : read_replacement(replacement),
                     max_steps);
  }
  if (!templates.contains("default")) return std::nullopt;

  State state{read_tokenizer_config(folder).special_tokens,
              Program(templates.at("default"), max_steps)};
  if (templates.contains("tool_use")) state.with_tools.emplace(templates.at("tool_use"), max_steps);
  if (!state.plain.handle) log::warning("Chat requests will fail: {}", state.plain.failure);
  return ChatTemplate(std::make_shared<State>(std::move(state)));
}

ChatTemplate ChatTemplate::from_text(const std::filesystem::path& folder, std::string_view source,
                                     int64_t max_steps) {
  State state{read_tokenizer_config(folder).special_tokens, Program(source, max_steps)};
  if (!state.plain.handle) throw InvalidRequest("chat_template", "{}", state.plain.failure);
  return ChatTemplate(std::make_shared<State>(std::move(state)));
}

std::string ChatTemplate::render(const ChatInput& input) const {
  if (input.continue_final_message && input.add_generation_prompt) {
    throw InvalidRequest("continue_final_message",
                         "continue_final_message and add_generation_prompt cannot both be true");
  }
  const bool has_tools = input.tools != nullptr && !input.tools->is_null();
  const Program& program = has_tools && state_->with_tools ? *state_->with_tools : state_->plain;
  if (!program.handle) throw InvalidRequest("chat_template", "{}", program.failure);

  const bool has_variables = input.variables != nullptr && input.variables->is_object();
  const std::string scopes = fmt::format(
      R"([{{"tools":null,"documents":null}},{},{},{}])", state_->special_tokens,
      has_variables ? dump_json(*input.variables) : "{}", dump_json(conversation_variables(input)));
  std::string prompt;
  try {
    prompt = bridge::call(bridge::tokenmill_template_render, program.handle.get(),
                          bridge::borrow(scopes));
  } catch (const Error& error) {
    throw InvalidRequest("messages", "the chat template failed: {}", error.what());
  }
  if (input.continue_final_message) cut_at_end_mark(prompt);
  return prompt;
}

bool ChatTemplate::wants_content_parts() const { return state_->plain.traits.loops_over_content; }

bool ChatTemplate::knows_developer_role() const {
  return state_->plain.traits.names_developer_role;
}

bool ChatTemplate::keeps_later_system_messages() const {
  Json messages = parse_json(R"([
      {"role": "system", "content": "a"}, {"role": "user", "content": "b"},
      {"role": "assistant", "content": "c"}, {"role": "user", "content": "d"},
      {"role": "system", "content": "LATER_SYSTEM_MESSAGE"}])");
  if (wants_content_parts()) {
    for (Json& message : messages) {
      message["content"] = Json::array({{{"type", "text"}, {"text", message["content"]}}});
    }
  }
  try {
    return render({.messages = messages}).find("LATER_SYSTEM_MESSAGE") != std::string::npos;
  } catch (const InvalidRequest&) {
    return false;
  }
}

}  // namespace tokenmill
