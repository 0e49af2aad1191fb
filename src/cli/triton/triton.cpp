#include "cli/triton/triton.h"

#include <chrono>
#include <utility>

#include "base/log.h"
#include "base/resources.h"
#include "cli/commands.h"
#include "cli/inspection.h"
#include "cli/serve.h"
#include "cli/shutdown.h"
#include "cli/triton/flags.h"

namespace tokenmill::triton {
namespace {

ModelSize size_of(const Options& options) {
  const Inspection found = inspect_model(options);
  const MemoryUse& memory = found.footprint.memory;
  return {memory.weights + memory.scratch, found.kv_token_bytes, found.kv_context_bytes};
}

ModelSize size_with_draft(const Options& options) {
  const ModelSize target = size_of(options);
  const EngineOptions::Speculation& speculation = options.engine.speculation;
  if (speculation.method != EngineOptions::Speculation::Method::draft_model) return target;
  Options of_draft{.source = options.source, .process = options.process};
  of_draft.source.model = speculation.model;
  of_draft.source.revision = speculation.revision;
  const ModelSize draft = size_of(of_draft);
  const size_t tokens = target.context_bytes / std::max<size_t>(target.token_bytes, 1);
  return {target.fixed_bytes + draft.fixed_bytes, target.token_bytes + draft.token_bytes,
          target.context_bytes + tokens * draft.token_bytes};
}

bool is_open_to_network(const PortSettings& ports) {
  const auto is_open = [&](const std::optional<http::Endpoint>& endpoint, bool checks_clients) {
    return endpoint && !checks_clients &&
           tokenmill::is_open_to_network(
               {.host = endpoint->host, .api_keys = ports.options.api_keys});
  };
  const bool http_checks =
      ports.options.ssl_cert_reqs == ServerOptions::ClientCertificate::required;
  return is_open(ports.http, http_checks) || is_open(ports.openai, http_checks) ||
         is_open(ports.grpc, !ports.grpc_settings.client_authorities.empty());
}

[[noreturn]] void run_server(ServerSettings settings, Shutdown& shutdown) {
  const auto started = std::chrono::steady_clock::now();
  Ports ports(settings.ports);
  log::info("tokenmill {} is loading a Triton model repository", TOKENMILL_VERSION);
  settings.loading.measure = size_with_draft;
  settings.loading.on_engine_failure = [&] { shutdown.fail(); };
  Repository repository(std::move(settings.repository), std::move(settings.loading));
  try {
    repository.open();
    shutdown.begin_work();
    ports.start(repository);
  } catch (const std::exception& error) {
    leave(report_failure(error.what(), kFailureStatus));  // A port may be serving already.
  }
  if (is_open_to_network(settings.ports)) {
    log::warning(
        "Anyone who can reach this machine can use the server: "
        "set --api-key, or --host 127.0.0.1");
  }
  log::info("Serving {} model(s) (started in {:.1f} s)", repository.loaded().size(),
            Seconds(std::chrono::steady_clock::now() - started).count());

  shutdown.wait_for_stop();
  ports.stop(repository, /*is_urgent=*/shutdown.status() != 0);
  for (const Repository::Handle& model : repository.loaded()) {
    if (shutdown.status() == 0) model->running->dismiss_ranks();
  }
  leave(shutdown.status());
}

}  // namespace

int run(std::span<const std::string> arguments) {
  Shutdown shutdown(Shutdown::Work::serving);
  std::optional<ServerSettings> settings = read_server_settings(arguments);
  if (!settings) return 0;
  raise_open_file_limit();
  run_server(std::move(*settings), shutdown);
}

}  // namespace tokenmill::triton
