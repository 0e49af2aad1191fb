#pragma once

#include <vector>

#include "frontend/json_fields.h"
#include "server/translated_chat.h"

// The items of a conversation, whether the client's or an earlier response's.
namespace tokenmill::responses {

// The reasoning, text and calls of one reply are separate items, and make one turn.
// Throws InvalidRequest.
void add_item(const Field& item, std::vector<Turn>& turns);

// Whether it is a message of the assistant's that the model should go on with.
bool is_unfinished_reply(const Field& item);

}  // namespace tokenmill::responses
