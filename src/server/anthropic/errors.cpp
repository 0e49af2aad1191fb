#include "server/anthropic/errors.h"

#include "base/json.h"

namespace tokenmill::anthropic {
namespace {

const char* error_type(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 404:
      return "not_found_error";
    case 413:
      return "request_too_large";
    case 503:
      return "overloaded_error";
    default:
      return status < 500 ? "invalid_request_error" : "api_error";
  }
}

}  // namespace

bool is_anthropic_path(std::string_view path) { return path.starts_with("/v1/messages"); }

Json error_json(int status, std::string_view message) {
  return {{"type", error_type(status)}, {"message", message}};
}

void reword_error(http::Response& response) {
  const Json error = parse_json(response.body).at("error");
  const Json& message = error.is_string() ? error : error.at("message");
  Json reworded = error_json(response.status, message.get<std::string>());
  if (error.contains("param")) reworded["param"] = error["param"];
  response.body = dump_json({{"type", "error"}, {"error", std::move(reworded)}});
}

}  // namespace tokenmill::anthropic
