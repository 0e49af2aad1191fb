#pragma once

#include "server/openai/call.h"

// The routes of a pooling model. They run on a worker thread, and throw what they cannot answer.
namespace tokenmill::openai {

void create_embedding(const Call& call);
void create_pooling(const Call& call);
void classify(const Call& call);
void score(const Call& call);
void rerank(const Call& call);

}  // namespace tokenmill::openai
