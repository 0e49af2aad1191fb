#pragma once

#include "server/openapi/schema.h"

// The optional members that several requests have.
namespace tokenmill::openapi {

// Of every request that the model runs.
Members request_fields();

// Of every request that generates, whatever its API.
Members sampling_fields();

// Those that shape a chat's prompt.
Members template_fields();

Json chat_messages();
Json token_ids(int least = 0);

// A text or token ids, or a list of either.
Json prompts();

}  // namespace tokenmill::openapi
