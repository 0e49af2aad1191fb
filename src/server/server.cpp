#include "server/server.h"

#include <algorithm>
#include <utility>

#include "frontend/served_model.h"
#include "server/anthropic/errors.h"
#include "server/api_keys.h"
#include "server/http/router.h"
#include "server/http/transport.h"
#include "server/routes.h"

namespace tokenmill {
namespace {

// For the last answers to reach their clients after a drain.
constexpr std::chrono::seconds kFlushTime{2};

std::chrono::milliseconds to_milliseconds(Seconds time) {
  constexpr Seconds kForever{1e9};  // more would overflow the clocks
  return std::chrono::ceil<std::chrono::milliseconds>(std::min(time, kForever));
}

http::TransportSettings transport_settings(const ServerOptions& options) {
  return {
      .max_body_bytes = static_cast<size_t>(options.max_body_bytes),
      .keep_alive = to_milliseconds(options.keep_alive_timeout),
      .event_silence = to_milliseconds(options.sse_comment_interval),
      .access_log = !options.disable_access_log,
      .cors = {.origins = options.allowed_origins,
               .methods = options.allowed_methods,
               .headers = options.allowed_headers,
               .allow_credentials = options.allow_credentials},
      .reword_error = [root = options.root_path](const std::string& path, http::Response& error) {
        if (anthropic::is_anthropic_path(http::route_path(path, root)))
          anthropic::reword_error(error);
      }};
}

// What every request passes through on the way to its route.
class Gateway {
 public:
  Gateway(const ServerOptions& options, http::Router router)
      : root_path_(options.root_path), keys_(options.api_keys), router_(std::move(router)) {}

  void operator()(const std::shared_ptr<http::Exchange>& exchange) const {
    http::Request& request = exchange->request();
    request.path = http::route_path(request.path, root_path_);
    if (keys_.admit(request)) return router_.dispatch(exchange);
    exchange->add_header("WWW-Authenticate", "Bearer");
    exchange->respond(http::json_response(R"({"error":"Unauthorized"})", 401));  // as vLLM has it
  }

 private:
  std::string root_path_;
  ApiKeys keys_;
  http::Router router_;
};

}  // namespace

struct Server::Running {
  ServedModel& model;
  http::Transport transport;
};

Server::Server(ServerOptions options)
    : options_(std::move(options)),
      listener_({.host = options_.host, .port = options_.port, .unix_socket = options_.uds}) {}

Server::~Server() = default;

void Server::start(ServedModel& model) { start(model, all_routes(model, options_)); }

void Server::start_probes(ServedModel& model) { start(model, probe_routes(model)); }

void Server::start(ServedModel& model, http::Router router) {
  running_.reset(new Running{
      model, {listener_, transport_settings(options_), Gateway(options_, std::move(router))}});
}

void Server::stop() {
  if (!running_) return;
  running_->model.drain(to_milliseconds(options_.shutdown_timeout));
  running_->transport.stop(kFlushTime);
  running_.reset();
}

}  // namespace tokenmill
