#pragma once

#include <memory>
#include <string>

#include "engine/options/options.h"
#include "server/http/listener.h"
#include "server/http/router.h"

namespace tokenmill {

class ServedModel;

// The HTTP server, in the order that `serve` uses it:
//
//   Server server(options.server);  // first, so that a taken port fails at once
//   Prompter prompter(options.frontend, tokenizer_folder);
//   GenerationDefaults defaults = read_generation_defaults(options.frontend, model_folder);
//   ...load the weights and start the engine loop...
//   ServedModel model(options, std::move(prompter), std::move(defaults), loop);
//   server.start(model);
//   ...wait for a signal, or for the engine to fail...
//   server.stop();
class Server {
 public:
  // Takes the port. Connections are refused until start(). Throws Error.
  explicit Server(ServerOptions options);
  ~Server();

  // "http://HOST:PORT" or "unix:PATH". With --port 0, these give the port that was taken.
  std::string url() const { return listener_.url(); }
  int port() const { return listener_.port(); }

  // Serves on threads of its own. `model` must live until stop() returns. Throws Error.
  void start(ServedModel& model);
  // The same with only the probes and /metrics.
  void start_probes(ServedModel& model);

  // Answers new work with 503, gives running requests --shutdown-timeout to finish, and closes.
  // Returns promptly if the engine has failed.
  void stop();

 private:
  struct Running;

  void start(ServedModel& model, http::Router router);

  ServerOptions options_;
  http::Listener listener_;
  std::unique_ptr<Running> running_;
};

}  // namespace tokenmill
