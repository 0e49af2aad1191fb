#include "server/http/router.h"

#include <fmt/core.h>

namespace tokenmill::http {
namespace {

// One slash before each segment, and none after the last.
std::string tidy_slashes(std::string_view path) {
  std::string tidy = "/";
  for (const char letter : path) {
    if (letter != '/' || tidy.back() != '/') tidy += letter;
  }
  if (tidy.back() == '/') tidy.pop_back();
  return tidy;
}

// The text in place of the pattern's placeholder, empty if it has none, or nothing for a misfit.
std::optional<std::string_view> match(std::string_view pattern, std::string_view path) {
  const size_t open = pattern.find('{');
  if (open == pattern.npos)
    return pattern == path ? std::optional(std::string_view()) : std::nullopt;
  const std::string_view after = pattern.substr(pattern.find('}') + 1);
  const bool fits = path.size() > open + after.size() &&
                    path.starts_with(pattern.substr(0, open)) && path.ends_with(after);
  if (!fits) return std::nullopt;
  return path.substr(open, path.size() - open - after.size());
}

}  // namespace

void Router::add(const std::string& method, const std::string& path, const Handler& handler) {
  handlers_[path][method] = handler;
  if (method == "GET") handlers_[path]["HEAD"] = handler;
}

const Router::Methods* Router::find(Request& request) const {
  const Methods* best = nullptr;
  for (const auto& [pattern, methods] : handlers_) {
    const std::optional<std::string_view> parameter = match(pattern, request.path);
    if (!parameter || (best != nullptr && parameter->size() >= request.parameter.size())) continue;
    best = &methods;
    request.parameter = *parameter;
  }
  return best;
}

void Router::dispatch(const std::shared_ptr<Exchange>& exchange) const {
  Request& request = exchange->request();
  const Methods* methods = find(request);
  if (methods == nullptr) {
    return exchange->respond(
        error_response(404, fmt::format("There is no route {:.200}.", request.path)));
  }
  if (const auto entry = methods->find(request.method); entry != methods->end()) {
    return entry->second(exchange);
  }
  std::string allowed;
  for (const auto& [method, handler] : *methods) {
    allowed += allowed.empty() ? method : ", " + method;
  }
  Response response = error_response(
      405, fmt::format("{:.200} takes {}, not {:.20}.", request.path, allowed, request.method));
  response.headers.emplace_back("Allow", allowed);
  exchange->respond(std::move(response));
}

std::string route_path(std::string_view path, std::string_view root_path) {
  std::string result = tidy_slashes(path);
  const std::string root = tidy_slashes(root_path);
  if (result == root || result.starts_with(root + "/")) result.erase(0, root.size());
  return result.empty() ? "/" : result;
}

}  // namespace tokenmill::http
