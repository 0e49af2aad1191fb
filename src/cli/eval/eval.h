#pragma once

#include <span>
#include <string>

namespace tokenmill::eval {

// The eval command.
int run(std::span<const std::string> arguments);

}  // namespace tokenmill::eval
