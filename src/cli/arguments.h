#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "engine/options/options.h"

namespace tokenmill {

// Reads the arguments of a command that takes a model, sets the log level, and logs what has no
// effect. Returns nothing if it printed help instead. Throws UsageError.
std::optional<Options> read_model_arguments(std::span<const std::string> arguments,
                                            std::string_view usage);

}  // namespace tokenmill
