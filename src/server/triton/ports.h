#pragma once

#include <memory>
#include <optional>

#include "server/server.h"
#include "server/triton/grpc_module.h"
#include "server/triton/service.h"

namespace tokenmill::triton {

struct PortSettings {
  // Of each port that is open.
  std::optional<http::Endpoint> http;
  std::optional<http::Endpoint> grpc;
  std::optional<http::Endpoint> metrics;
  std::optional<http::Endpoint> openai;

  ServerOptions options;       // But for the host and the port.
  GrpcSettings grpc_settings;  // Only its TLS and its channel's arguments.
};

// The four ports through which a repository is served.
class Ports {
 public:
  // Takes the ports, so that a taken one fails before any model loads. Throws Error.
  explicit Ports(PortSettings settings);

  // Serves on threads of its own, and logs where. `repository` must outlive this. Throws Error.
  void start(Repository& repository);

  // As Server::stop.
  void stop(Repository& repository, bool is_urgent);

 private:
  void start_grpc(Repository& repository);

  PortSettings settings_;
  std::optional<RepositoryService> service_;
  std::unique_ptr<Server> http_;
  std::unique_ptr<http::Listener> grpc_placeholder_;
  std::unique_ptr<Server> metrics_;
  std::unique_ptr<Server> openai_;
  std::unique_ptr<GrpcServer> grpc_;
};

}  // namespace tokenmill::triton
