#include "cli/arguments.h"

#include <cstdlib>

#include "cli/commands.h"
#include "engine/options/command_line.h"
#include "engine/options/help.h"

namespace tokenmill {

std::optional<Options> read_model_arguments(std::span<const std::string> arguments,
                                            std::string_view usage) try {
  if (const auto topic = options::help_topic(arguments)) {
    fmt::print("{}", *topic == "markdown" ? options::markdown_help()
                                          : std::string(usage) + options::terminal_help(*topic));
    return std::nullopt;
  }
  const options::Resolved resolved = options::parse_command_line(arguments, std::getenv);
  log::set_level(resolved.options.process.log_level);
  for (const std::string& note : resolved.notes) log::info("{}", note);
  return resolved.options;
} catch (const Error& error) {
  throw UsageError("{}", error.what());
}

}  // namespace tokenmill
