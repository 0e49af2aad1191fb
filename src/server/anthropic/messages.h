#pragma once

#include "server/openai/call.h"

// Anthropic's Messages API. These run on a worker thread, and throw what they cannot answer.
namespace tokenmill::anthropic {

void create_message(const openai::Call& call);
void count_tokens(const openai::Call& call);

}  // namespace tokenmill::anthropic
