#include "frontend/prompter.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "frontend/messages.h"
#include "text/parsers/reasoning.h"
#include "text/parsers/tool_formats.h"

namespace tokenmill {
namespace {

// Request over defaults, in time linear in the request's keys.
Json merge_variables(const Json& defaults, const Json* requested) {
  if (requested == nullptr) return defaults;
  Json merged = *requested;
  for (const auto& [name, value] : defaults.items()) {
    if (merged[name].is_null()) merged[name] = value;
  }
  return merged;
}

const ToolFormat* choose_tool_format(const FrontendOptions& options) {
  if (options.tool_call_parser.empty()) {
    if (options.enable_auto_tool_choice) {
      throw Error("--enable-auto-tool-choice needs --tool-call-parser");
    }
    return nullptr;
  }
  const ToolFormat& format = find_tool_format(options.tool_call_parser);
  if (options.enable_auto_tool_choice) return &format;
  log::warning("--tool-call-parser has no effect without --enable-auto-tool-choice");
  return nullptr;
}

const ReasoningFormat* choose_reasoning_format(const std::string& name) {
  return name.empty() ? nullptr : &find_reasoning_format(name);
}

std::optional<std::string> try_render(const ChatTemplate& chat_template, const ChatInput& input) {
  try {
    return chat_template.render(input);
  } catch (const InvalidRequest&) {
    return std::nullopt;
  }
}

RenderedChat render_in_style(const ChatTemplate& chat_template, const Chat& chat,
                             const Json& variables, MessageStyle style) {
  Json messages = normalize_messages(chat.messages, style);
  if (has_later_system_message(messages) && !chat_template.keeps_later_system_messages()) {
    messages = fold_system_messages(std::move(messages));
  }
  ChatInput input{.messages = messages,
                  .tools = chat.tools,
                  .documents = chat.documents,
                  .variables = &variables,
                  .add_generation_prompt = chat.add_generation_prompt,
                  .continue_final_message = chat.continue_final_message};
  RenderedChat rendered{.text = chat_template.render(input)};
  if (std::exchange(input.tools, nullptr) != nullptr) {
    rendered.drops_tools = try_render(chat_template, input) == rendered.text;
  }
  for (const char* name : {"enable_thinking", "thinking"}) {
    rendered.forbids_thinking |= variables.contains(name) && variables[name] == false;
  }
  return rendered;
}

// DeepSeek's templates join a past call's arguments to a string, and fail on the usual object.
std::optional<RenderedChat> try_arguments_as_text(const ChatTemplate& chat_template,
                                                  const Chat& chat, const Json& variables,
                                                  MessageStyle style) {
  const auto has_calls = [](const Json& message) { return message.contains("tool_calls"); };
  if (std::ranges::none_of(chat.messages, has_calls)) return std::nullopt;
  style.arguments_as_text = true;
  try {
    return render_in_style(chat_template, chat, variables, style);
  } catch (const InvalidRequest&) {
    return std::nullopt;
  }
}

}  // namespace

Prompter::Prompter(const FrontendOptions& options, const std::filesystem::path& tokenizer_folder)
    : tool_format_(choose_tool_format(options)),
      reasoning_format_(choose_reasoning_format(options.reasoning_parser)),
      folder_(tokenizer_folder),
      tokenizer_(tokenizer_folder),
      chat_template_(
          ChatTemplate::load(tokenizer_folder, options.chat_template, options.max_template_steps)),
      default_variables_(std::make_shared<Json>(parse_json(options.default_chat_template_kwargs))),
      content_format_(options.chat_template_content_format),
      trust_request_template_(options.trust_request_chat_template),
      max_template_steps_(options.max_template_steps) {
  if (!default_variables_->is_object()) {
    throw Error("--default-chat-template-kwargs must be a JSON object");
  }
}

RenderedChat Prompter::render(const Chat& chat) const {
  if (chat.add_generation_prompt && chat.continue_final_message) {
    throw InvalidRequest(
        "continue_final_message",
        "'continue_final_message' and 'add_generation_prompt' cannot both be true.");
  }
  using Format = FrontendOptions::ContentFormat;
  const ChatTemplate chat_template = choose_template(chat);
  const Format format = chat.content_format.value_or(content_format_);
  const MessageStyle style{.content_parts = format == Format::automatic
                                                ? chat_template.wants_content_parts()
                                                : format == Format::openai,
                           .developer_role = chat_template.knows_developer_role()};
  const Json variables = merge_variables(*default_variables_, chat.template_variables);
  try {
    return render_in_style(chat_template, chat, variables, style);
  } catch (const InvalidRequest&) {
    if (auto rendered = try_arguments_as_text(chat_template, chat, variables, style)) {
      return std::move(*rendered);
    }
    throw;
  }
}

ChatTemplate Prompter::choose_template(const Chat& chat) const {
  if (chat.chat_template) {
    if (trust_request_template_) {
      return ChatTemplate::from_text(folder_, *chat.chat_template, max_template_steps_);
    }
    throw InvalidRequest("chat_template",
                         "A request may bring its own 'chat_template' only if the server runs with "
                         "--trust-request-chat-template.");
  }
  if (chat_template_) return *chat_template_;
  throw InvalidRequest("messages",
                       "This model has no chat template. Use /v1/completions, or start the server "
                       "with --chat-template.");
}

}  // namespace tokenmill
