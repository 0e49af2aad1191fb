#include "cli/commands.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <new>
#include <span>

#include "base/log.h"
#include "cli/batch/run_batch.h"
#include "cli/bench/bench.h"
#include "cli/client/terminal.h"
#include "cli/inspect.h"
#include "cli/serve.h"
#include "cli/weight_cache.h"

namespace tokenmill {
namespace {

struct Command {
  std::string_view name;
  std::string_view summary;
  int (*run)(std::span<const std::string> arguments);
};

constexpr std::array kCommands = {
    Command{"serve", "Serve a model through the OpenAI API", serve},
    Command{"chat", "Chat with a running server", chat},
    Command{"complete", "Have a running server continue texts", complete},
    Command{"run-batch", "Answer a file of requests, without a server", batch::run},
    Command{"inspect", "Say whether a model is supported, and what memory it needs", inspect},
    Command{"bench", "Measure a server, or the engine alone", bench::run},
    Command{"compile", "Pack a model's weights ahead of time, for a fast start", compile},
    Command{"cache", "List or clear the packed weights", manage_cache},
};

std::string usage() {
  std::string text =
      "Usage: tokenmill COMMAND [OPTIONS]\n"
      "       tokenmill --model MODEL [OPTIONS]    The same as serve\n"
      "       tokenmill --version\n\nCommands:\n";
  for (const Command& command : kCommands) {
    text += fmt::format("  {:<11}{}\n", command.name, command.summary);
  }
  return text + "\nRun 'tokenmill COMMAND --help' for a command's options.\n";
}

int dispatch(std::span<const std::string> arguments) {
  if (arguments.empty()) {
    fmt::print(stderr, "{}", usage());
    return kUsageStatus;
  }
  const std::string& first = arguments.front();
  if (first == "--help" || first == "-h") {
    fmt::print("{}", usage());
    return 0;
  }
  if (first == "--version" || first == "-v") {
    fmt::print("tokenmill {}\n", TOKENMILL_VERSION);
    return 0;
  }
  // vLLM's container images and its api_server module take serve's flags with no command.
  if (first.starts_with('-')) return serve(arguments);

  const auto* command = std::ranges::find(kCommands, first, &Command::name);
  if (command == kCommands.end()) {
    throw UsageError("unknown command '{}'; 'tokenmill --help' lists the commands", first);
  }
  return command->run(arguments.subspan(1));
}

}  // namespace

int report_failure(const char* message, int status) {
  log::flush();
  std::fprintf(stderr, "tokenmill: error: %s\n", message);
  return status;
}

int run_command(const std::vector<std::string>& arguments) {
  std::signal(SIGPIPE, SIG_IGN);
  try {
    return dispatch(arguments);
  } catch (const UsageError& error) {
    return report_failure(error.what(), kUsageStatus);
  } catch (const std::bad_alloc&) {
    return report_failure("out of memory", kFailureStatus);
  } catch (const std::exception& error) {
    return report_failure(error.what(), kFailureStatus);
  }
}

}  // namespace tokenmill
