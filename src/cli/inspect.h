#pragma once

#include <span>
#include <string>

namespace tokenmill {

// The inspect command.
int inspect(std::span<const std::string> arguments);

}  // namespace tokenmill
