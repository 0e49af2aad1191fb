#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "base/json_fwd.h"
#include "engine/options/options.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace tokenmill {

struct ReasoningFormat;
struct ToolFormat;

// A chat as a client sends it, in OpenAI's shape. The pointers may be null.
struct Chat {
  const Json& messages;
  const Json* tools = nullptr;
  const Json* documents = nullptr;
  const Json* template_variables = nullptr;
  std::optional<std::string> chat_template;  // Jinja text, to use instead of the model's
  std::optional<FrontendOptions::ContentFormat> content_format;  // instead of the options'
  bool add_generation_prompt = true;
  bool continue_final_message = false;
};

struct RenderedChat {
  std::string text;
  bool drops_tools = false;       // the chat has tools, and the text is the same without them
  bool forbids_thinking = false;  // by the template's variables
};

// How a model reads and writes chats: its tokenizer, its template and the formats of its replies.
// Any thread may call any method.
class Prompter {
 public:
  // Throws Error.
  Prompter(const FrontendOptions& options, const std::filesystem::path& tokenizer_folder);

  const Tokenizer& tokenizer() const { return tokenizer_; }
  const std::filesystem::path& tokenizer_folder() const { return folder_; }
  bool has_chat_template() const { return chat_template_.has_value(); }

  // Null if the server is not to look for them.
  const ToolFormat* tool_format() const { return tool_format_; }
  const ReasoningFormat* reasoning_format() const { return reasoning_format_; }

  // Throws InvalidRequest.
  RenderedChat render(const Chat& chat) const;

 private:
  ChatTemplate choose_template(const Chat& chat) const;

  const ToolFormat* tool_format_;
  const ReasoningFormat* reasoning_format_;
  std::filesystem::path folder_;
  Tokenizer tokenizer_;
  std::optional<ChatTemplate> chat_template_;
  std::shared_ptr<const Json> default_variables_;
  FrontendOptions::ContentFormat content_format_;
  bool trust_request_template_;
  int64_t max_template_steps_;
};

}  // namespace tokenmill
