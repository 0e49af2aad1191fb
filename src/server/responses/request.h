#pragma once

#include "frontend/json_fields.h"
#include "server/translated_chat.h"

namespace tokenmill::responses {

// Reads a request that follows the items of `history`. Throws InvalidRequest.
TranslatedChat translate(const Field& body, const Json& history, int max_model_len);

// The request's input as a list of items.
Json input_items(const Field& body);

}  // namespace tokenmill::responses
