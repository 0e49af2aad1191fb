#pragma once

#include "server/openai/call.h"

namespace tokenmill::openai {

// A chat completion whose `messages` is a list of conversations, with one choice for each.
void create_chat_batch(const Call& call);

}  // namespace tokenmill::openai
