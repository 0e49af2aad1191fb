#include "frontend/context_window.h"

#include <algorithm>

#include "base/error.h"

namespace tokenmill {

int tokens_to_keep(int asked, std::optional<int> max_tokens, int max_model_len) {
  if (asked == -1) return std::max(1, max_model_len - std::max(0, max_tokens.value_or(1)));
  if (asked >= 1 && asked <= max_model_len) return asked;
  throw InvalidRequest("truncate_prompt_tokens",
                       "'truncate_prompt_tokens' must be -1 or from 1 to {}, got {}.",
                       max_model_len, asked);
}

void truncate_prompt(Prompt& prompt, int tokens) {
  if (std::ssize(prompt.tokens) <= tokens) return;
  if (!prompt.images.empty()) {
    throw InvalidRequest("truncate_prompt_tokens", "A prompt with images cannot be truncated.");
  }
  prompt.tokens.erase(prompt.tokens.begin(), prompt.tokens.end() - tokens);
  prompt.text.reset();
  if (!prompt.token_types.empty()) {
    prompt.token_types.erase(prompt.token_types.begin(), prompt.token_types.end() - tokens);
  }
}

int fit_max_tokens(const GenerationRequest& request, const Prompt& prompt, int max_model_len) {
  const std::optional<int> asked = request.sampling.max_tokens;
  const std::string& input = request.fields.prompt;
  const int64_t length = std::ssize(prompt.tokens);
  const int64_t room = max_model_len - length;
  if (room < (asked == 0 ? 0 : 1)) {
    throw InvalidRequest(input,
                         "This model's maximum context length is {} tokens. However, your request "
                         "has {} input tokens, which leaves no room for a reply. Please reduce the "
                         "length of the {}.",
                         max_model_len, length, input);
  }
  if (asked > room && !request.shrinks_max_tokens) {
    throw InvalidRequest(request.fields.max_tokens,
                         "This model's maximum context length is {} tokens. However, you requested "
                         "{} tokens ({} in the {}, {} in the completion). Please reduce the length "
                         "of the {} or completion.",
                         max_model_len, length + *asked, length, input, *asked, input);
  }
  const int most = static_cast<int>(room);
  return std::min(most, asked.value_or(request.default_max_tokens.value_or(most)));
}

void check_input_length(const Prompt& prompt, const std::string& field, int max_model_len) {
  if (prompt.tokens.empty()) throw InvalidRequest(field, "'{}' must not be empty.", field);
  if (std::ssize(prompt.tokens) <= max_model_len) return;
  throw InvalidRequest(field,
                       "This model's maximum context length is {} tokens. However, your request "
                       "has {} input tokens. Please reduce the length of the {}, or set "
                       "'truncate_prompt_tokens' to -1.",
                       max_model_len, prompt.tokens.size(), field);
}

}  // namespace tokenmill
