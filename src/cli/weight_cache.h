#pragma once

#include <span>
#include <string>

// The commands for the packed-weight cache.
namespace tokenmill {

int compile(std::span<const std::string> arguments);
int manage_cache(std::span<const std::string> arguments);

}  // namespace tokenmill
