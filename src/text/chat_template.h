#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/json_fwd.h"

namespace tokenmill {

// What a template is shown. The pointers may be null.
struct ChatInput {
  const Json& messages;
  const Json* tools = nullptr;
  const Json* documents = nullptr;
  const Json* variables = nullptr;  // An object: chat_template_kwargs.
  bool add_generation_prompt = true;
  bool continue_final_message = false;
};

// A Jinja chat template, rendered byte for byte as Transformers renders it.
// Copies are cheap, and any thread may call any method.
class ChatTemplate {
 public:
  static constexpr int64_t kUsualSteps = 32'000'000;

  // The template of the tokenizer in `folder`, or `replacement` if that is not empty: a file,
  // Jinja text, or the name of one of the model's templates or of a file in templates/. Gives
  // nothing for a model without one. Throws Error if `replacement` is unusable.
  // A model's own template that does not compile fails in `render`, so completions still work.
  static std::optional<ChatTemplate> load(const std::filesystem::path& folder,
                                          std::string_view replacement = {},
                                          int64_t max_steps = kUsualSteps);

  // Jinja text, never a path, with the special tokens of the tokenizer in `folder`.
  // For a template that a request brings. Throws InvalidRequest if it does not compile.
  static ChatTemplate from_text(const std::filesystem::path& folder, std::string_view source,
                                int64_t max_steps = kUsualSteps);

  // Throws InvalidRequest if the template refuses the conversation or works too long.
  std::string render(const ChatInput& input) const;

  // Whether it loops over a message's content, and so wants a list of parts, not a string.
  bool wants_content_parts() const;

  // If not, developer messages should be passed as system messages.
  bool knows_developer_role() const;

  // Many refuse or drop a system message that is not the first message. This renders a short chat.
  bool keeps_later_system_messages() const;

 private:
  struct State;
  explicit ChatTemplate(std::shared_ptr<const State> state);
  std::shared_ptr<const State> state_;
};

}  // namespace tokenmill
