#pragma once

#include <span>
#include <string>

// The commands that talk to a running server.
namespace tokenmill {

int chat(std::span<const std::string> arguments);
int complete(std::span<const std::string> arguments);

}  // namespace tokenmill
