#pragma once

#include <span>
#include <string>

namespace tokenmill::batch {

// The run-batch command. Once it has loaded a model, it ends the process instead of returning.
int run(std::span<const std::string> arguments);

}  // namespace tokenmill::batch
