#pragma once

#include "server/openai/call.h"

// These run on a worker thread, and throw what they cannot answer.
namespace tokenmill::openai {

void load_adapter(const Call& call);

// Answers once the adapter's requests have ended.
void unload_adapter(const Call& call);

}  // namespace tokenmill::openai
