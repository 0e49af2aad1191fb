#include "cli/commands.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <new>
#include <span>

#include "base/log_format.h"
#include "base/strings.h"
#include "cli/arguments.h"
#include "cli/batch/run_batch.h"
#include "cli/bench/bench.h"
#include "cli/client/terminal.h"
#include "cli/collect_env.h"
#include "cli/completion/completion.h"
#include "cli/eval/eval.h"
#include "cli/inspect.h"
#include "cli/rank.h"
#include "cli/serve.h"
#include "cli/triton/triton.h"
#include "cli/weight_cache.h"
#include "engine/options/suggestion.h"
#include "frontend/loading.h"
#include "parallel/group.h"

namespace tokenmill {
namespace {

struct Command {
  std::string_view name;
  std::string_view summary;
  int (*run)(std::span<const std::string> arguments);
  std::string_view actions = {};  // The words that may come first, with spaces between them.
};

constexpr std::array kCommands = {
    Command{"serve", "Serve a model through the OpenAI API", serve},
    Command{"triton", "Serve a model repository, as Triton's vLLM backend does", triton::run},
    Command{"chat", "Chat with a running server", chat},
    Command{"complete", "Have a running server continue texts", complete},
    Command{"run-batch", "Answer a file of requests, without a server", batch::run},
    Command{"inspect", "Say whether a model is supported, and what memory it needs", inspect},
    Command{"bench", "Measure a server, or the engine alone", bench::run,
            "serve latency throughput"},
    Command{"eval", "Measure perplexity, and what a quantized format costs", eval::run},
    Command{"compile", "Pack a model's weights ahead of time, for a fast start", compile},
    Command{"cache", "List or clear the packed weights", manage_cache, "list clear"},
    Command{"collect-env", "Describe this build and machine, for a bug report", collect_env},
    Command{"completion", "Print a shell's completion script", print_completion_script,
            "bash zsh fish"},
};

std::string usage() {
  std::string text =
      "Usage: tokenmill COMMAND [OPTIONS]\n"
      "       tokenmill --model MODEL [OPTIONS]    The same as serve\n"
      "       tokenmill --version\n\nCommands:\n";
  for (const Command& command : kCommands) {
    text += fmt::format("  {:<13}{}\n", command.name, command.summary);
  }
  return text + "\nRun 'tokenmill COMMAND --help' for a command's options.\n";
}

const Command& find_command(std::string_view name) {
  const auto* command = std::ranges::find(kCommands, name, &Command::name);
  if (command != kCommands.end()) return *command;
  std::vector<std::string_view> names(kCommands.size());
  std::ranges::transform(kCommands, names.begin(), &Command::name);
  const std::string advice = options::suggestion(name, names);
  throw UsageError("unknown command '{}'{}", name,
                   advice.empty() ? "; 'tokenmill --help' lists the commands" : advice);
}

int offer_words(std::vector<options::Candidate> words, std::string_view typed) {
  std::erase_if(words, [&](const auto& candidate) { return !candidate.word.starts_with(typed); });
  print_candidates({std::move(words)}, typed);
  return 0;
}

// The last of `words` is being typed. The command never sees them as its flags, so it cannot run.
int complete_arguments(std::span<const std::string> words) {
  if (words.empty()) return kUsageStatus;
  const std::string& typed = words.back();
  const bool is_named = !words.front().starts_with('-');
  std::vector<options::Candidate> choices;
  if (is_named && words.size() == 1) {
    for (const Command& each : kCommands) {
      choices.push_back({std::string(each.name), std::string(each.summary)});
    }
    return offer_words(std::move(choices), typed);
  }
  const Command& command = find_command(is_named ? std::string_view(words.front()) : "serve");
  words = words.subspan(is_named ? 1 : 0);
  std::vector<std::string> question;
  if (!command.actions.empty()) {
    for (const std::string_view action : split(command.actions, ' ')) {
      choices.push_back({std::string(action)});
    }
    if (words.size() == 1) return offer_words(std::move(choices), typed);
    if (std::ranges::count(choices, words.front(), &options::Candidate::word) == 0) return 0;
    question.push_back(words.front());
    words = words.subspan(1);
  }
  const std::string previous = words.size() > 1 ? words[words.size() - 2] : "";
  question.insert(question.end(), {fmt::format("--help={}", kCompleteTopic), previous, typed});
  return command.run(question);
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
  if (first == kCompleteCommand) return complete_arguments(arguments.subspan(1));
  if (first == parallel::Group::kChildCommand) run_rank(arguments.subspan(1));
  return find_command(first).run(arguments.subspan(1));
}

}  // namespace

int report_failure(const char* message, int status) {
  const bool is_json = log::current_format() == log::Format::json;
  if (is_json) log::write(log::Level::critical, message);
  log::flush();
  if (!is_json) std::fprintf(stderr, "tokenmill: error: %s\n", message);
  return status;
}

int run_command(const std::vector<std::string>& arguments) {
  std::signal(SIGPIPE, SIG_IGN);
  try {
    return dispatch(arguments);
  } catch (const HostDismissed&) {
    return 0;
  } catch (const UsageError& error) {
    return report_failure(error.what(), kUsageStatus);
  } catch (const std::bad_alloc&) {
    return report_failure("out of memory", kFailureStatus);
  } catch (const std::exception& error) {
    return report_failure((error.what() + config_file_hint(error.what())).c_str(), kFailureStatus);
  }
}

}  // namespace tokenmill
