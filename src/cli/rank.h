#pragma once

#include <span>
#include <string>

#include "engine/options/options.h"

namespace tokenmill {

// What `serve` does on a host other than 0. It ends the process when the group ends.
[[noreturn]] void serve_as_other_host(const Options& options);

// The command that a host gives its children: a seat, and then flags.
[[noreturn]] void run_rank(std::span<const std::string> arguments);

}  // namespace tokenmill
