#pragma once

#include <functional>
#include <memory>

#include "base/json_fwd.h"
#include "frontend/chat_request.h"
#include "server/field_origins.h"
#include "server/openai/call.h"

namespace tokenmill::responses {

// The response before it has any output. It repeats most of the request.
Json describe_response(const openai::Call& call, const GenerationRequest& generation);

// Sees the finished response before the client does, and may amend it.
using Keeper = std::function<void(Json& response)>;

// Fills in `response` and writes it to the client, whole or as events. A response in the
// background that is not streamed is answered as soon as it starts.
std::unique_ptr<GenerationSink> make_reply(const openai::Call& call, ChatDecoder decoder,
                                           const FieldOrigins& origins, Json response,
                                           Keeper keeper);

}  // namespace tokenmill::responses
