#pragma once

#include <optional>
#include <span>
#include <string>

#include "engine/options/settings.h"

namespace tokenmill::options {

// The WORD of --help=WORD, empty for a plain --help, or nothing if no help was asked for.
std::optional<std::string> help_topic(std::span<const std::string> arguments);

// Reads the arguments after the command's name, over their --config file, over the environment.
// Throws Error with a message for the user.
Settings read_settings(std::span<const std::string> arguments,
                       const Settings::Environment& environment, const Table& known = table());

// The same, resolved, for a command that needs a model.
Resolved parse_command_line(std::span<const std::string> arguments,
                            const Settings::Environment& environment);

}  // namespace tokenmill::options
