#pragma once

#include "base/json_fwd.h"

// The JSON schemas of the routes' bodies.
namespace tokenmill::openapi {

Json chat();
Json chat_batch();
Json completion();
Json tokenization();
Json detokenization();
Json invocation();

Json response();
Json message();
Json token_count();

Json embedding();
Json pooling();
Json classification();
Json scoring();
Json reranking();

Json adapter_load();
Json adapter_unload();

}  // namespace tokenmill::openapi
