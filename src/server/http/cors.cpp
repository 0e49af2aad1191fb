#include "server/http/cors.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/strings.h"

namespace tokenmill::http {
namespace {

bool allows(const std::vector<std::string>& list, std::string_view item) {
  return std::ranges::any_of(list, [item](const std::string& entry) {
    return entry == "*" || equal_ignoring_case(entry, item);
  });
}

bool allows_headers(const std::vector<std::string>& list, std::string_view names) {
  const std::vector<std::string> always = {"Accept", "Accept-Language", "Content-Language",
                                           "Content-Type"};
  return std::ranges::all_of(split(names, ','), [&](std::string_view entry) {
    const std::string_view name = trim(entry);
    return name.empty() || allows(list, name) || allows(always, name);
  });
}

}  // namespace

std::optional<Response> CorsPolicy::preflight(const Request& request) const {
  const auto origin = request.header("Origin");
  const auto method = request.header("Access-Control-Request-Method");
  if (request.method != "OPTIONS" || !origin || !method) return std::nullopt;
  const std::string_view names = request.header("Access-Control-Request-Headers").value_or("");

  if (!allows(origins, *origin)) return error_response(400, "Disallowed CORS origin.");
  if (!allows(methods, *method)) return error_response(400, "Disallowed CORS method.");
  if (!allows_headers(headers, names)) return error_response(400, "Disallowed CORS headers.");
  Response response{.headers = response_headers(request)};
  response.headers.emplace_back("Access-Control-Allow-Methods", *method);
  if (!names.empty()) response.headers.emplace_back("Access-Control-Allow-Headers", names);
  response.headers.emplace_back("Access-Control-Max-Age", "600");
  return response;
}

Headers CorsPolicy::response_headers(const Request& request) const {
  const auto origin = request.header("Origin");
  if (!origin) return {};
  if (!allows(origins, *origin)) return {{"Vary", "Origin"}};
  // Browsers refuse the wildcard together with credentials.
  const bool is_wildcard = allows(origins, "*") && !allow_credentials;
  Headers result = {{"Access-Control-Allow-Origin", std::string(is_wildcard ? "*" : *origin)},
                    {"Access-Control-Expose-Headers", "Retry-After, X-Request-Id"}};
  if (!is_wildcard) result.emplace_back("Vary", "Origin");
  if (allow_credentials) result.emplace_back("Access-Control-Allow-Credentials", "true");
  return result;
}

}  // namespace tokenmill::http
