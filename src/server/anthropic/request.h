#pragma once

#include "frontend/json_fields.h"
#include "server/translated_chat.h"

namespace tokenmill::anthropic {

// Reads all of a Messages request but its max_tokens. Throws InvalidRequest.
TranslatedChat translate(const Field& body);

}  // namespace tokenmill::anthropic
