#include "server/http/message.h"

#include <algorithm>
#include <charconv>

#include "base/ascii.h"
#include "base/json.h"
#include "base/strings.h"

namespace tokenmill::http {
namespace {

const char* error_type(int status) {
  switch (status) {
    case 404:
      return "NotFoundError";
    case 405:
      return "MethodNotAllowedError";
    case 501:
      return "NotImplementedError";
    case 503:
      return "ServiceUnavailableError";
    default:
      return status < 500 ? "BadRequestError" : "InternalServerError";
  }
}

}  // namespace

std::optional<std::string_view> Request::header(std::string_view name) const {
  for (const auto& [key, value] : headers) {
    if (equal_ignoring_case(key, name)) return value;
  }
  return std::nullopt;
}

std::string_view Request::query_value(std::string_view name) const {
  for (const std::string_view pair : split(query, '&')) {
    if (pair.starts_with(name) && pair.substr(name.size()).starts_with('=')) {
      return pair.substr(name.size() + 1);
    }
  }
  return {};
}

Response json_response(std::string body, int status) {
  return {.status = status, .content_type = "application/json", .body = std::move(body)};
}

Response error_response(int status, std::string_view message, std::string_view field,
                        const char* type) {
  const Json error = {{"message", message},
                      {"type", type != nullptr ? type : error_type(status)},
                      {"param", field.empty() ? Json() : Json(field)},
                      {"code", status}};
  return json_response(dump_json({{"error", error}}), status);
}

std::string path_of_target(std::string_view target) {
  target = target.substr(0, target.find('?'));
  if (const size_t scheme = target.find("://"); scheme != target.npos && target.front() != '/') {
    const size_t slash = target.find('/', scheme + 3);
    target = slash == target.npos ? "/" : target.substr(slash);
  }
  std::string path;
  for (size_t i = 0; i < target.size(); ++i) {
    unsigned char byte = 0;
    const char* digits = target.data() + i + 1;
    const bool is_escape = target[i] == '%' && i + 2 < target.size() &&
                           std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    path += is_escape ? static_cast<char>(byte) : target[i];
    if (is_escape) i += 2;
  }
  return path;
}

}  // namespace tokenmill::http
