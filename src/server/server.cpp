#include "server/server.h"

#include <algorithm>
#include <set>
#include <thread>
#include <utility>

#include "base/log.h"
#include "frontend/served_model.h"
#include "server/anthropic/errors.h"
#include "server/gateway.h"
#include "server/http/router.h"
#include "server/http/transport.h"
#include "server/probe_paths.h"
#include "server/routes.h"

namespace tokenmill {
namespace {

constexpr std::chrono::milliseconds kFailureCheckInterval{20};

std::chrono::milliseconds to_milliseconds(Seconds time) {
  constexpr Seconds kForever{1e9};  // more would overflow the clocks
  return std::chrono::ceil<std::chrono::milliseconds>(std::min(time, kForever));
}

http::TlsSettings::ClientCertificate client_certificate(const ServerOptions& options) {
  using Demand = http::TlsSettings::ClientCertificate;
  if (options.ssl_cert_reqs == ServerOptions::ClientCertificate::none) return Demand::none;
  if (options.ssl_cert_reqs == ServerOptions::ClientCertificate::optional) return Demand::optional;
  return Demand::required;
}

std::shared_ptr<http::TlsContext> load_tls(const ServerOptions& options) {
  if (options.ssl_certfile.empty()) return nullptr;
  return std::make_shared<http::TlsContext>(
      http::TlsSettings{.certificate_file = options.ssl_certfile,
                        .key_file = options.ssl_keyfile,
                        .authorities_file = options.ssl_ca_certs,
                        .client_certificate = client_certificate(options),
                        .ciphers = options.ssl_ciphers,
                        .refresh = options.enable_ssl_refresh});
}

std::function<bool(const std::string&)> routine_paths(const ServerOptions& options) {
  std::set<std::string> paths(kProbePaths.begin(), kProbePaths.end());
  for (const std::string& path : options.unlogged_paths) {
    paths.insert(http::route_path(path, options.root_path));
  }
  return [paths, root = options.root_path](const std::string& path) {
    return paths.contains(http::route_path(path, root));
  };
}

http::TransportSettings transport_settings(const ServerOptions& options,
                                           std::shared_ptr<http::TlsContext> tls) {
  return {
      .max_body_bytes = static_cast<size_t>(options.max_body_bytes),
      .keep_alive = to_milliseconds(options.keep_alive_timeout),
      .header_timeout = to_milliseconds(options.header_timeout),
      .stall_timeout = to_milliseconds(options.transfer_timeout),
      .min_body_rate = static_cast<size_t>(options.min_body_rate),
      .event_silence = to_milliseconds(options.sse_comment_interval),
      .access_log = !options.disable_access_log,
      .is_routine = routine_paths(options),
      .tls = std::move(tls),
      .cors = {.origins = options.allowed_origins,
               .methods = options.allowed_methods,
               .headers = options.allowed_headers,
               .allow_credentials = options.allow_credentials},
      .reword_error = [root = options.root_path](const std::string& path, http::Response& error) {
        if (anthropic::is_anthropic_path(http::route_path(path, root)))
          anthropic::reword_error(error);
      }};
}

}  // namespace

Server::Server(ServerOptions options, std::string_view port_flag)
    : options_(std::move(options)),
      tls_(load_tls(options_)),
      listener_({.host = options_.host,
                 .port = options_.port,
                 .unix_socket = options_.uds,
                 .unix_socket_mode = options_.uds_mode,
                 .is_tls = tls_ != nullptr,
                 .port_flag = port_flag}) {}

Server::~Server() = default;

std::function<void()> Server::cleaner() const {
  return [file = listener_.socket_file()] {
    if (file) file->remove();
  };
}

void Server::start(ServedModel& model) {
  model_ = &model;
  start(all_routes(model, options_));
}

void Server::start_probes(ServedModel& model) {
  model_ = &model;
  start(probe_routes(model));
}

void Server::start(http::Router router, std::function<void(http::Response&)> reword_error) {
  http::TransportSettings settings = transport_settings(options_, tls_);
  if (reword_error) {
    settings.reword_error = [reword = std::move(reword_error)](
                                const std::string&, http::Response& error) { reword(error); };
  }
  transport_ = std::make_unique<http::Transport>(listener_, std::move(settings),
                                                 Gateway(options_, std::move(router), is_leaving_));
}

void Server::announce_leaving() {
  if (transport_) transport_->end_keep_alive();
  is_leaving_ = true;
}

void Server::stop() {
  if (!transport_) return;
  announce_leaving();
  if (model_ != nullptr) drain();
  transport_->stop(kFlushTime);
  transport_.reset();
}

void Server::drain() {
  if (options_.shutdown_delay.count() > 0 && model_->is_available()) {
    log::info("Accepting requests for another {} s", options_.shutdown_delay.count());
  }
  const auto end = std::chrono::steady_clock::now() + to_milliseconds(options_.shutdown_delay);
  while (model_->is_available() && std::chrono::steady_clock::now() < end) {
    std::this_thread::sleep_for(kFailureCheckInterval);
  }
  model_->drain(to_milliseconds(options_.shutdown_timeout));
}

}  // namespace tokenmill
