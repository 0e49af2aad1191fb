#pragma once

#include <functional>
#include <string>
#include <vector>

#include "frontend/generation_request.h"
#include "frontend/json_fields.h"
#include "frontend/served_model.h"

// Reads the fields that OpenAI's routes share, with vLLM's additions, from a JSON `body`.
// Everything here throws InvalidRequest.
namespace tokenmill {

// All that chat and completions have in common: not the id, arrival, prompts, logprobs or echo.
GenerationRequest read_generation_request(const ServedModel& model, const Field& body);

// `field` is the one to blame if the text is far too long.
Prompt tokenize_prompt(const ServedModel& model, const Field& body, std::string text,
                       const std::string& field, bool adds_special_tokens_by_default);

// A string, a list of token ids, or a list of either.
std::vector<Prompt> read_prompts(const ServedModel& model, const Field& field,
                                 const std::function<Prompt(std::string)>& tokenize);

// Applies truncate_prompt_tokens.
void truncate_prompts(const ServedModel& model, const Field& body, GenerationRequest& request);

}  // namespace tokenmill
