#pragma once

#include <string>

#include "frontend/generation_request.h"
#include "server/openai/call.h"

// The fields that several routes share. Everything here throws InvalidRequest.
namespace tokenmill::openai {

// All that chat and completions have in common: not prompts, logprobs or echo.
GenerationRequest read_generation_request(const Call& call);

// The prompt text for `messages` and the fields that shape it.
std::string render_chat(const Call& call);

// `field` is the one to blame if the text is far too long.
Prompt tokenize_prompt(const Call& call, std::string text, const std::string& field,
                       bool adds_special_tokens_by_default);

// Applies truncate_prompt_tokens.
void truncate_prompts(const Call& call, GenerationRequest& request);

}  // namespace tokenmill::openai
