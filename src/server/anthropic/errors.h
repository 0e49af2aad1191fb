#pragma once

#include <string_view>

#include "base/json_fwd.h"
#include "server/http/message.h"

namespace tokenmill::anthropic {

// Whether the clients of a route expect Anthropic's errors.
bool is_anthropic_path(std::string_view path);

// The `error` member of an error body or event.
Json error_json(int status, std::string_view message);

// Puts the body of one of the server's errors into Anthropic's shape.
void reword_error(http::Response& response);

}  // namespace tokenmill::anthropic
