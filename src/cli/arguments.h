#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/options/settings.h"

namespace tokenmill {

// Reads the arguments of a command that takes a model, sets the log level, and logs what has no
// effect. Returns nothing if it printed help instead. Throws UsageError.
std::optional<Options> read_model_arguments(std::span<const std::string> arguments,
                                            std::string_view usage);

// A command with options of its own.
struct CommandLine {
  std::string_view usage;
  options::Table own;
  options::Table inherited;  // Listed only by --help=WORD.
  // Stores and checks the values. May throw Error.
  std::function<options::Resolved(options::Settings&)> resolve;
};

// Nothing if it printed help instead. Throws UsageError.
std::optional<Options> read_flags(std::span<const std::string> arguments,
                                  const CommandLine& command);

// For a failure's message: where the config file that was read sets the option at fault, if it
// does.
std::string config_file_hint(std::string_view message);

// The rows of `tokenmill serve` with these names, for a command in which they mean the same.
std::vector<options::Option> borrowed(std::initializer_list<std::string_view> names);

}  // namespace tokenmill
