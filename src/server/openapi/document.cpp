#include "server/openapi/document.h"

#include <cctype>

#include "base/ascii.h"
#include "server/anthropic/errors.h"
#include "server/api_keys.h"
#include "server/openapi/schema.h"

namespace tokenmill::openapi {
namespace {

constexpr const char* kJsonType = "application/json";

// Such as "post_v1_completions".
std::string operation_id(const Route& route) {
  std::string id;
  for (const unsigned char letter : route.method + route.path) {
    if (letter != '{' && letter != '}') id += letter == '/' ? '_' : std::tolower(letter);
  }
  return id;
}

Json described(const char* description, const char* type, const Json& schema) {
  Json response = {{"description", description}};
  response["content"][type]["schema"] = schema;
  return response;
}

Json success(Route::Reply reply) {
  if (reply == Route::Reply::empty) return {{"description", "Done"}};
  if (reply == Route::Reply::text) return described("The answer", "text/plain", text());
  Json response = described("The answer", kJsonType, object());
  if (reply == Route::Reply::json_or_events) {
    response["content"]["text/event-stream"] = Json::object();
  }
  return response;
}

Json shared_responses() {
  const Members words = {{"message", text()}, {"type", text()}};
  const Members blame = {{"param", text()}};
  const Json error = object(words + Members{{"code", integer()}}, blame);
  return {
      {"Error", described("A failure", kJsonType, object({{"error", error}}))},
      {"Unauthorized", described("No valid key", kJsonType, object({{"error", text()}}))},
      {"AnthropicError",
       described("A failure", kJsonType, typed("error", {{"error", object(words, blame)}}))},
  };
}

Json reference(const std::string& response) {
  return {{"$ref", "#/components/responses/" + response}};
}

Json operation(const Route& route, bool has_keys) {
  Json result = {{"operationId", operation_id(route)}, {"summary", route.summary}};
  if (const size_t open = route.path.find('{'); open != std::string::npos) {
    const std::string name = route.path.substr(open + 1, route.path.find('}') - open - 1);
    result["parameters"].push_back(
        {{"name", name}, {"in", "path"}, {"required", true}, {"schema", text()}});
  }
  if (route.request_schema != nullptr) {
    result["requestBody"]["required"] = true;
    result["requestBody"]["content"][kJsonType]["schema"] = route.request_schema();
  }
  const bool is_anthropic = anthropic::is_anthropic_path(route.path);
  const Json error = reference(is_anthropic ? "AnthropicError" : "Error");
  result["responses"] = {{"200", success(route.reply)}, {"4XX", error}, {"5XX", error}};
  if (has_keys && needs_key(route.path)) {
    if (!is_anthropic) result["responses"]["401"] = reference("Unauthorized");
    for (const char* scheme : {"bearer", "header"}) {
      result["security"].push_back({{scheme, Json::array()}});
    }
  }
  return result;
}

}  // namespace

std::string document(std::span<const Route> routes, const ServerOptions& options) {
  Json result = {{"openapi", "3.1.0"},
                 {"info", {{"title", "tokenmill"}, {"version", TOKENMILL_VERSION}}}};
  if (!options.root_path.empty()) result["servers"].push_back({{"url", options.root_path}});
  for (const Route& route : routes) {
    result["paths"][route.path][ascii_lower(route.method)] =
        operation(route, !options.api_keys.empty());
  }
  result["components"]["responses"] = shared_responses();
  result["components"]["securitySchemes"] = {
      {"bearer", {{"type", "http"}, {"scheme", "bearer"}}},
      {"header", {{"type", "apiKey"}, {"in", "header"}, {"name", "x-api-key"}}}};
  return dump_json(result);
}

}  // namespace tokenmill::openapi
