#include "frontend/prompter.h"

#include "base/error.h"
#include "base/json.h"
#include "frontend/messages.h"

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

}  // namespace

Prompter::Prompter(const FrontendOptions& options, const std::filesystem::path& tokenizer_folder)
    : folder_(tokenizer_folder),
      tokenizer_(tokenizer_folder),
      chat_template_(ChatTemplate::load(tokenizer_folder, options.chat_template)),
      default_variables_(std::make_shared<Json>(parse_json(options.default_chat_template_kwargs))),
      content_format_(options.chat_template_content_format),
      trust_request_template_(options.trust_request_chat_template) {
  if (!default_variables_->is_object()) {
    throw Error("--default-chat-template-kwargs must be a JSON object");
  }
}

std::string Prompter::render(const Chat& chat) const {
  if (chat.add_generation_prompt && chat.continue_final_message) {
    throw InvalidRequest(
        "continue_final_message",
        "'continue_final_message' and 'add_generation_prompt' cannot both be true.");
  }
  using Format = FrontendOptions::ContentFormat;
  const ChatTemplate chat_template = choose_template(chat);
  const MessageStyle style{.content_parts = content_format_ == Format::automatic
                                                ? chat_template.wants_content_parts()
                                                : content_format_ == Format::openai,
                           .developer_role = chat_template.knows_developer_role()};
  const Json messages = normalize_messages(chat.messages, style);
  const Json variables = merge_variables(*default_variables_, chat.template_variables);
  return chat_template.render({.messages = messages,
                               .tools = chat.tools,
                               .documents = chat.documents,
                               .variables = &variables,
                               .add_generation_prompt = chat.add_generation_prompt,
                               .continue_final_message = chat.continue_final_message});
}

ChatTemplate Prompter::choose_template(const Chat& chat) const {
  if (chat.chat_template) {
    if (trust_request_template_) return ChatTemplate::from_text(folder_, *chat.chat_template);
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
