#pragma once

#include <functional>
#include <string>

#include "engine/options/options.h"
#include "server/http/exchange.h"
#include "server/openai/call.h"

namespace tokenmill {

// 32 hex digits that nobody can guess.
std::string random_hex_id();

// Throws MalformedRequest unless `text` is a JSON object.
Json parse_body(std::string_view text, int max_depth);

[[noreturn]] void throw_unknown_model(const ServedModel& model, const std::string& name);

// Runs `action`, and answers with the error if it throws.
void answer_errors(http::Exchange& exchange, const std::function<void()>& action);

// A handler that runs `answer` on the I/O thread, so that no backlog of work delays it.
http::Handler quick_route(std::function<http::Response(const http::Request&)> answer);

// A handler that passes the request to a worker, which parses its JSON body, checks the model's
// name and runs `answer`. `model` must outlive it.
http::Handler json_route(ServedModel& model, const ServerOptions& options,
                         std::function<void(const openai::Call&)> answer);

}  // namespace tokenmill
