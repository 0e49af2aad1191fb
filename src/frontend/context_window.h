#pragma once

#include <optional>

#include "frontend/generation_request.h"

namespace tokenmill {

// Keeps a prompt's last `tokens`. With -1, keeps as many as leave room for `max_tokens`.
// Throws InvalidRequest.
void truncate_prompt(Prompt& prompt, int tokens, std::optional<int> max_tokens, int max_model_len);

// How many tokens may follow this prompt. Throws InvalidRequest if the request overflows the
// context, in the words that clients such as LiteLLM look for.
int fit_max_tokens(const GenerationRequest& request, const Prompt& prompt, int max_model_len);

}  // namespace tokenmill
