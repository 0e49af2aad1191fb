#include "cli/batch/run_batch.h"

#include <filesystem>
#include <optional>

#include "base/log.h"
#include "cli/arguments.h"
#include "cli/batch/destination.h"
#include "cli/batch/runner.h"
#include "cli/client/reply.h"
#include "cli/client/transfer.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/shutdown.h"
#include "engine/options/field.h"
#include "engine/options/rows.h"
#include "frontend/loading.h"
#include "server/routes.h"
#include "server/server.h"

namespace tokenmill::batch {
namespace {

constexpr std::string_view kUsage =
    "Usage: tokenmill run-batch -i INPUT -o OUTPUT --model MODEL [OPTIONS]\n\n"
    "Answers a file of requests in OpenAI's batch format, with a row for each line, in order.\n"
    "It also takes the options of 'tokenmill serve' (see --help=all).\n";

struct BatchOptions {
  std::string input;
  std::string output;
  std::string staging_folder;
  bool disable_progress = false;
  bool enable_metrics = false;
};

options::Group batch_flags(BatchOptions& batch) {
  using namespace options::rows;
  using options::variable;
  // clang-format off
  return {"Batch", {
      works("--input-file -i", text(), variable(batch.input),
            "The requests: a file, a URL, or - for standard input."),
      works("--output-file -o", text(), variable(batch.output),
            "The results: a file, a URL that takes a PUT, or - for standard output."),
      works("--output-tmp-dir", text(), variable(batch.staging_folder),
            "Where the results for a URL gather."),
      works("--disable-tqdm", boolean(), variable(batch.disable_progress), "Show no progress."),
      works("--enable-metrics", boolean(), variable(batch.enable_metrics),
            "Serve /metrics meanwhile, on --port."),
      works("--url", text(), options::field(&ServerOptions::host), "The same as --host."),
  }};
  // clang-format on
}

void check_files(const BatchOptions& batch) {
  if (batch.input.empty()) throw Error("no input is given: name it with -i");
  if (batch.output.empty()) throw Error("no output is given: name it with -o");
  std::error_code missing;
  if (std::filesystem::equivalent(batch.input, batch.output, missing)) {
    throw Error("the output would overwrite the input, {}", batch.input);
  }
}

struct Failures {
  size_t count = 0;
  std::string first;

  void note(const Job& job, const http::Response& response) {
    if (response.status == 200 || count++ > 0) return;
    first = fmt::format("line {}: {}", job.line, error_message(response.body));
  }
};

Failures answer_all(const std::vector<Job>& jobs, ServedModel& model, const Options& options,
                    const std::stop_token& stop, Destination& destination, bool shows_progress) {
  ServerOptions server = options.server;
  server.enable_responses_store = false;  // Nobody could fetch from it.
  auto progress = start_progress("Requests", jobs.size(), shows_progress);
  Failures failures;
  const auto save = [&](const Job& job, const http::Response& response) {
    destination.write(result_row(job, response));
    failures.note(job, response);
  };
  const auto show = [&](size_t finished) {
    if (progress) progress->update(finished);
  };
  // Twice what the engine runs at once, so that it never waits for a prompt to be read.
  const size_t most_running = 2 * static_cast<size_t>(options.engine.max_num_seqs);
  run_jobs(jobs, inference_routes(model, server), {most_running, stop, save, show});
  return failures;
}

}  // namespace

int run(std::span<const std::string> arguments) {
  Shutdown shutdown(Shutdown::Work::batch);
  BatchOptions batch;
  const auto resolve = [&](const options::Settings& settings) {
    options::Resolved resolved = settings.resolve();
    check_files(batch);
    return resolved;
  };
  const auto options = read_flags(arguments, {.usage = kUsage,
                                              .own = {batch_flags(batch)},
                                              .inherited = options::table(),
                                              .resolve = resolve});
  if (!options) return 0;

  // All that can be wrong with the files shows before the model loads.
  const std::vector<Job> jobs = read_jobs(batch.input, options->server.max_json_depth);
  Destination destination(batch.output, batch.staging_folder);
  std::optional<Server> metrics;
  if (batch.enable_metrics) metrics.emplace(options->server);
  RunningModel model(*options, [&] { shutdown.fail(); });

  // From here on requests may be running, so the model must not be destroyed.
  try {
    if (metrics) metrics->start_probes(model.served());
    shutdown.begin_work();
    destination.open();
    const Failures failures = answer_all(jobs, model.served(), *options, shutdown.stop_token(),
                                         destination, !batch.disable_progress);
    destination.close();
    log::info("Wrote {} rows to {}", jobs.size(), without_query(batch.output));
    if (failures.count > 0) {
      log::warning("{} of them failed. The first is {}", failures.count, failures.first);
    }
  } catch (const std::exception& error) {
    leave(report_failure(error.what(), kFailureStatus));
  }
  if (shutdown.status() == 0) model.dismiss_ranks();
  leave(shutdown.status());
}

}  // namespace tokenmill::batch
