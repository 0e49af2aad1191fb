#pragma once

#include <span>
#include <string>

namespace tokenmill::triton {

// The triton command. Once it has served, it ends the process instead of returning.
int run(std::span<const std::string> arguments);

}  // namespace tokenmill::triton
