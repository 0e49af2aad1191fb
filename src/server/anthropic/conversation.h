#pragma once

#include "frontend/json_fields.h"
#include "server/translated_chat.h"

namespace tokenmill::anthropic {

// Adds a system prompt and messages of content blocks as chat messages. Throws InvalidRequest.
void add_conversation(const Field& system, const Field& messages, TranslatedChat& chat);

}  // namespace tokenmill::anthropic
