#include "server/triton/ports.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "base/log.h"
#include "server/api_keys.h"
#include "server/triton/http_routes.h"
#include "server/triton/openai_routes.h"

namespace tokenmill::triton {
namespace {

std::unique_ptr<Server> take_http(const char* flag, const std::optional<http::Endpoint>& endpoint,
                                  ServerOptions options) {
  if (!endpoint) return nullptr;
  options.host = endpoint->host;
  options.port = endpoint->port;
  return std::make_unique<Server>(std::move(options), flag);
}

// Scrapers reach Triton's metrics over plain HTTP.
ServerOptions without_tls(ServerOptions options) {
  options.ssl_certfile.clear();
  return options;
}

}  // namespace

Ports::Ports(PortSettings settings) : settings_(std::move(settings)) {
  http_ = take_http("--http-port", settings_.http, settings_.options);
  if (settings_.grpc) {
    settings_.grpc->port_flag = "--grpc-port";
    grpc_placeholder_ = std::make_unique<http::Listener>(*settings_.grpc);
  }
  metrics_ = take_http("--metrics-port", settings_.metrics, without_tls(settings_.options));
  openai_ = take_http("--openai-port", settings_.openai, settings_.options);
}

void Ports::start(Repository& repository) {
  service_.emplace(repository);
  // Scripts wait for these very words of Triton's, and probes for the HTTP port, so it is last.
  if (grpc_placeholder_) start_grpc(repository);
  if (metrics_) {
    metrics_->start(metrics_routes(repository));
    log::info("Started Metrics Service at {}", metrics_->url());
  }
  if (openai_) {
    openai_->start(openai_routes(repository, settings_.options));
    log::info("Started the OpenAI API at {}", openai_->url());
  }
  if (http_) {
    http_->start(http_routes(*service_, settings_.options), reword_error);
    log::info("Started HTTPService at {}", http_->url());
  }
}

void Ports::start_grpc(Repository& repository) {
  GrpcSettings grpc = settings_.grpc_settings;
  const std::string url = std::exchange(grpc_placeholder_, nullptr)->url();
  grpc.address = url.substr(url.find("//") + 2);
  grpc.max_message_bytes =
      static_cast<int>(std::min<int64_t>(settings_.options.max_body_bytes, INT32_MAX));
  grpc.admits = [keys = ApiKeys(settings_.options.api_keys)](const GrpcSettings::Metadata& pairs) {
    return keys.admit({.method = "POST", .path = "/v2", .headers = pairs});
  };
  grpc_ = grpc_module().serve(grpc, *service_);
  if (!grpc_) {
    throw Error("cannot serve gRPC on {}: check --grpc-port{}", grpc.address,
                grpc.certificate.empty() ? "" : ", --grpc-server-cert and --grpc-server-key");
  }
  repository.on_readiness([this](bool is_ready) { grpc_->set_ready(is_ready); });
  log::info("Started GRPCInferenceService at {}", grpc.address);
}

void Ports::stop(Repository& repository, bool is_urgent) {
  const ServerOptions& options = settings_.options;
  repository.announce_leaving();
  for (Server* server : {http_.get(), openai_.get()}) {
    if (server != nullptr) server->announce_leaving();
  }
  if (options.shutdown_delay.count() > 0 && !is_urgent) {
    log::info("Accepting requests for another {} s", options.shutdown_delay.count());
    std::this_thread::sleep_for(options.shutdown_delay);
  }
  repository.close(options.shutdown_timeout);
  if (grpc_) grpc_->stop(Server::kFlushTime);
  for (Server* server : {http_.get(), openai_.get(), metrics_.get()}) {
    if (server != nullptr) server->stop();
  }
}

}  // namespace tokenmill::triton
