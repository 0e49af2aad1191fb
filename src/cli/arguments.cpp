#include "cli/arguments.h"

#include <algorithm>
#include <cstdlib>

#include "base/log_format.h"
#include "cli/commands.h"
#include "cli/completion/completion.h"
#include "engine/options/command_line.h"
#include "engine/options/help.h"

namespace tokenmill {
namespace {

// A process runs one command.
options::Origins config_origins;

}  // namespace

std::optional<Options> read_model_arguments(std::span<const std::string> arguments,
                                            std::string_view usage) {
  if (options::help_topic(arguments) == "markdown") {
    fmt::print("{}", options::markdown_help());
    return std::nullopt;
  }
  return read_flags(
      arguments, {.usage = usage, .own = options::table(), .resolve = &options::Settings::resolve});
}

std::optional<Options> read_flags(std::span<const std::string> arguments,
                                  const CommandLine& command) {
  options::Table known = command.own;
  known.insert(known.end(), command.inherited.begin(), command.inherited.end());
  try {
    const auto topic = options::help_topic(arguments);
    if (topic == kCompleteTopic && arguments.size() >= 3) {
      const std::span<const std::string> words = arguments.last(2);
      print_candidates(options::complete(words[0], words[1], known), words[1]);
      return std::nullopt;
    }
    if (topic) {
      fmt::print("{}{}", command.usage,
                 options::terminal_help(*topic, topic->empty() ? command.own : known));
      return std::nullopt;
    }
    options::Settings settings = options::read_settings(arguments, std::getenv, known);
    const options::Resolved resolved = command.resolve(settings);
    log::set_level(resolved.options.process.log_level);
    log::set_format(resolved.options.process.log_format);
    config_origins = resolved.origins;
    for (const std::string& note : resolved.notes) log::info("{}", note);
    return resolved.options;
  } catch (const Error& error) {
    throw UsageError("{}", error.what());
  }
}

std::string config_file_hint(std::string_view message) {
  const options::Origin* origin = options::find_origin(message, config_origins);
  return origin == nullptr ? "" : fmt::format(" ({} is set in {})", origin->name, origin->place);
}

std::vector<options::Option> borrowed(std::initializer_list<std::string_view> names) {
  std::vector<options::Option> found;
  for (const options::Option* option : options::all_options()) {
    if (std::ranges::count(names, option->name()) > 0) found.push_back(*option);
  }
  check(found.size() == names.size(), "every borrowed option exists");
  return found;
}

}  // namespace tokenmill
