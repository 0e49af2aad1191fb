#pragma once

#include <span>
#include <string>

namespace tokenmill {

// The collect-env command: what a bug report needs to say of the build and the machine.
int collect_env(std::span<const std::string> arguments);

}  // namespace tokenmill
