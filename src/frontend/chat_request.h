#pragma once

#include "frontend/chat_decoder.h"
#include "frontend/generation_request.h"
#include "frontend/json_fields.h"
#include "frontend/served_model.h"

// The one way from a chat to a generation. `body` has the shape of OpenAI's chat completion
// request, with vLLM's extra fields. These run on a worker thread, and throw InvalidRequest.
namespace tokenmill {

struct ChatRequest {
  GenerationRequest generation;  // The caller sets its id and arrival.
  ChatDecoder decoder;           // For the deltas that the generation's sink receives.
};

ChatRequest read_chat_request(ServedModel& model, const Field& body);

// The prompt alone, as the model would get it: for counting tokens.
Prompt read_chat_prompt(ServedModel& model, const Field& body);

}  // namespace tokenmill
