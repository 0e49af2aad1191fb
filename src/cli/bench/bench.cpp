#include "cli/bench/bench.h"

#include <cstdio>

#include "cli/commands.h"

namespace tokenmill::bench {
namespace {

constexpr std::string_view kUsage = R"(Usage: tokenmill bench COMMAND [OPTIONS]

Commands:
  serve       Load a running OpenAI-compatible server, and time its replies
  latency     Time one batch through the engine, again and again
  throughput  Time many prompts through the engine

Run 'tokenmill bench COMMAND --help' for a command's options.
)";

}  // namespace

int run(std::span<const std::string> arguments) {
  if (arguments.empty()) {
    fmt::print(stderr, "{}", kUsage);
    return kUsageStatus;
  }
  const std::string& name = arguments.front();
  if (name == "--help" || name == "-h") {
    fmt::print("{}", kUsage);
    return 0;
  }
  if (name == "serve") return run_serve(arguments.subspan(1));
  if (name == "latency") return run_latency(arguments.subspan(1));
  if (name == "throughput") return run_throughput(arguments.subspan(1));
  throw UsageError("unknown benchmark '{}': choose from serve, latency, throughput", name);
}

}  // namespace tokenmill::bench
