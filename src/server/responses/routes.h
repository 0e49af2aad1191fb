#pragma once

#include <memory>

#include "server/http/message.h"
#include "server/openai/call.h"
#include "server/responses/store.h"

// OpenAI's Responses API. These throw what they cannot answer.
namespace tokenmill::responses {

// Runs on a worker thread. `store` is null if the server keeps no responses.
void create(const openai::Call& call, const std::shared_ptr<Store>& store);

// The request's parameter is a response's id.
http::Response retrieve(const http::Request& request, Store& store);
http::Response cancel(const http::Request& request, Store& store);
http::Response erase(const http::Request& request, Store& store);

}  // namespace tokenmill::responses
