#pragma once

#include <string>
#include <utility>

#include "frontend/request_reader.h"
#include "server/openai/call.h"

// The front end's readers, for a call.
namespace tokenmill::openai {

inline GenerationRequest read_generation_request(const Call& call) {
  GenerationRequest request = read_generation_request(call.model, call.body);
  request.id = call.id;
  request.arrival = call.arrival;
  return request;
}

std::string render_chat(const Call& call);

inline Prompt tokenize_prompt(const Call& call, std::string text, const std::string& field,
                              bool adds_special_tokens_by_default) {
  return tokenize_prompt(call.model, call.body, std::move(text), field,
                         adds_special_tokens_by_default);
}

inline void truncate_prompts(const Call& call, GenerationRequest& request) {
  truncate_prompts(call.model, call.body, request);
}

}  // namespace tokenmill::openai
