#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "engine/options/options.h"
#include "server/http/listener.h"
#include "server/http/router.h"
#include "server/http/tls_context.h"

namespace tokenmill {

class ServedModel;

namespace http {
class Transport;
}

// The HTTP server. Make it before the model loads, so that a taken port fails at once.
class Server {
 public:
  // For the last answers to reach their clients after a drain.
  static constexpr std::chrono::seconds kFlushTime{2};

  // Reads any TLS files and takes the port. Connections are refused until start(). Throws Error.
  explicit Server(ServerOptions options, std::string_view port_flag = "--port");
  ~Server();

  // With --port 0, these give the port that was taken.
  std::string url() const { return listener_.url(); }
  int port() const { return listener_.port(); }

  // Removes any socket file, for an exit that runs no destructor. It may outlive the server.
  std::function<void()> cleaner() const;

  // Serves on threads of its own. `model` must live until stop() returns. Throws Error.
  void start(ServedModel& model);
  // The same with only the probes and /metrics.
  void start_probes(ServedModel& model);
  // Or with routes of no one model. Draining is then the caller's task, before stop().
  // `reword_error` may rewrite the body of any error.
  void start(http::Router router, std::function<void(http::Response&)> reword_error = {});

  // Fails the health check, and asks clients to close their connections.
  void announce_leaving();

  // Fails the health check, but goes on serving for --shutdown-delay. Then answers new work with
  // 503, gives running requests --shutdown-timeout to finish, and closes.
  // Returns promptly if the engine has failed.
  void stop();

 private:
  void drain();

  ServerOptions options_;
  std::shared_ptr<http::TlsContext> tls_;
  http::Listener listener_;
  std::atomic<bool> is_leaving_ = false;
  ServedModel* model_ = nullptr;
  std::unique_ptr<http::Transport> transport_;
};

}  // namespace tokenmill
