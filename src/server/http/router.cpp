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

}  // namespace

void Router::add(const std::string& method, const std::string& path, const Handler& handler) {
  handlers_[path][method] = handler;
  if (method == "GET") handlers_[path]["HEAD"] = handler;
}

void Router::dispatch(const std::shared_ptr<Exchange>& exchange) const {
  const Request& request = exchange->request();
  const auto route = handlers_.find(request.path);
  if (route == handlers_.end()) {
    return exchange->respond(
        error_response(404, fmt::format("There is no route {:.200}.", request.path)));
  }
  if (const auto entry = route->second.find(request.method); entry != route->second.end()) {
    return entry->second(exchange);
  }
  std::string allowed;
  for (const auto& [method, handler] : route->second) {
    allowed += allowed.empty() ? method : ", " + method;
  }
  Response response = error_response(
      405, fmt::format("{} takes {}, not {:.20}.", request.path, allowed, request.method));
  response.headers.emplace_back("Allow", allowed);
  exchange->respond(std::move(response));
}

std::string route_path(std::string_view path, std::string_view root_path) {
  std::string result = tidy_slashes(path);
  const std::string root = tidy_slashes(root_path);
  if (result.starts_with(root + "/")) result.erase(0, root.size());
  return result.empty() ? "/" : result;
}

}  // namespace tokenmill::http
