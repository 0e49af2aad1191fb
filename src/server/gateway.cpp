#include "server/gateway.h"

#include <utility>

namespace tokenmill {

Gateway::Gateway(const ServerOptions& options, http::Router router,
                 const std::atomic<bool>& is_leaving)
    : root_(http::route_path(options.root_path, "")),
      keys_(options.api_keys),
      router_(std::move(router)),
      is_leaving_(is_leaving) {}

void Gateway::operator()(const std::shared_ptr<http::Exchange>& exchange) const {
  http::Request& request = exchange->request();
  // The web page's relative links need the slash.
  if (root_ != "/" && request.path == root_) {
    const std::string query = request.query.empty() ? "" : "?" + request.query;
    return exchange->respond({.status = 307, .headers = {{"Location", root_ + "/" + query}}});
  }
  request.path = http::route_path(request.path, root_);
  if (is_leaving_ && (request.path == "/health" || request.path == "/ping")) {
    return exchange->respond(http::error_response(503, "The server is shutting down."));
  }
  if (keys_.admit(request)) return router_.dispatch(exchange);
  exchange->add_header("WWW-Authenticate", "Bearer");
  exchange->respond(http::json_response(R"({"error":"Unauthorized"})", 401));  // as vLLM has it
}

}  // namespace tokenmill
