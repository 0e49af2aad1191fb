#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "engine/options/settings.h"

namespace tokenmill::bench {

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

}  // namespace tokenmill::bench
