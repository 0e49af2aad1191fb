#pragma once

#include <string>
#include <string_view>

#include "engine/options/table.h"

namespace tokenmill::options {

// The options whose name or group holds `topic`, for a terminal. Throws Error if there are none.
std::string terminal_help(std::string_view topic, const Table& known = table());

// The text of docs/options.md.
std::string markdown_help();

}  // namespace tokenmill::options
