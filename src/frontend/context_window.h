#pragma once

#include <optional>
#include <string>

#include "frontend/generation_request.h"

namespace tokenmill {

// What a truncate_prompt_tokens of `asked` keeps. With -1, as many as leave room for `max_tokens`.
// Throws InvalidRequest.
int tokens_to_keep(int asked, std::optional<int> max_tokens, int max_model_len);

// Keeps a prompt's last `tokens`. Throws InvalidRequest if that would cut one with images.
void truncate_prompt(Prompt& prompt, int tokens);

// How many tokens may follow this prompt. Throws InvalidRequest if the request overflows the
// context, in the words that clients such as LiteLLM look for.
int fit_max_tokens(const GenerationRequest& request, const Prompt& prompt, int max_model_len);

// The same for a pooling model's prompt, which may fill the context but must not be empty.
void check_input_length(const Prompt& prompt, const std::string& field, int max_model_len);

}  // namespace tokenmill
