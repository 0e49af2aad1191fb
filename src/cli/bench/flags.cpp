#include "cli/bench/flags.h"

#include <cstdlib>

#include "base/log.h"
#include "cli/commands.h"
#include "engine/options/command_line.h"
#include "engine/options/help.h"

namespace tokenmill::bench {

std::optional<Options> read_flags(std::span<const std::string> arguments,
                                  const CommandLine& command) {
  options::Table known = command.own;
  known.insert(known.end(), command.inherited.begin(), command.inherited.end());
  try {
    if (const auto topic = options::help_topic(arguments)) {
      fmt::print("{}{}", command.usage,
                 options::terminal_help(*topic, topic->empty() ? command.own : known));
      return std::nullopt;
    }
    options::Settings settings = options::read_settings(arguments, std::getenv, known);
    const options::Resolved resolved = command.resolve(settings);
    log::set_level(resolved.options.process.log_level);
    for (const std::string& note : resolved.notes) log::info("{}", note);
    return resolved.options;
  } catch (const Error& error) {
    throw UsageError("{}", error.what());
  }
}

}  // namespace tokenmill::bench
