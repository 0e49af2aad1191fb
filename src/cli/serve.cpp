#include "cli/serve.h"

#include <chrono>
#include <cstdlib>
#include <utility>

#include "base/log.h"
#include "base/resources.h"
#include "cli/arguments.h"
#include "cli/loopback.h"
#include "cli/rank.h"
#include "cli/shutdown.h"
#include "frontend/loading.h"
#include "server/server.h"

namespace tokenmill {
namespace {

constexpr std::string_view kUsage =
    "Usage: tokenmill serve MODEL [OPTIONS]\n\n"
    "Serves a model through the OpenAI API. Options are spelled as for vLLM.\n"
    "Names in capitals are environment variables.\n";

[[noreturn]] void run_server(const Options& options, Shutdown& shutdown) {
  const auto started = std::chrono::steady_clock::now();
  auto server = std::make_unique<Server>(options.server);
  shutdown.on_sudden_exit(server->cleaner());
  log::info("tokenmill {} is loading {}", TOKENMILL_VERSION, options.source.model);
  RunningModel running(options, [&] { shutdown.fail(); });
  ServedModel& model = running.served();
  shutdown.begin_work();
  server->start(model);
  if (is_open_to_network(options.server)) {
    log::warning(
        "Anyone who can reach this machine can use the server: "
        "set --api-key, or --host 127.0.0.1");
  }
  log::info("Serving {} at {} (started in {:.1f} s)", model.names().front(), server->url(),
            Seconds(std::chrono::steady_clock::now() - started).count());

  shutdown.wait_for_stop();
  server->stop();
  server.reset();  // Removes its socket file.
  if (shutdown.status() == 0) running.dismiss_ranks();
  leave(shutdown.status());
}

}  // namespace

int serve(std::span<const std::string> arguments) {
  Shutdown shutdown(Shutdown::Work::serving);
  const std::optional<Options> options = read_model_arguments(arguments, kUsage);
  if (!options) return 0;
  raise_open_file_limit();
  if (options->parallel.host_index > 0) serve_as_other_host(*options);
  run_server(*options, shutdown);
}

bool is_open_to_network(const ServerOptions& options) {
  if (!options.api_keys.empty() || !options.uds.empty()) return false;
  if (options.ssl_cert_reqs == ServerOptions::ClientCertificate::required) return false;
  return !is_loopback_host(options.host);
}

}  // namespace tokenmill
