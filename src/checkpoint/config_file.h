#pragma once

#include <filesystem>
#include <optional>

#include "checkpoint/config.h"

namespace tokenmill {

// The object in a JSON file. Throws Error, naming the file, if it holds anything else.
Config read_config_file(const std::filesystem::path& path);

// The same, or nothing if there is no such file. A broken link is an Error.
std::optional<Config> find_config_file(const std::filesystem::path& path);

}  // namespace tokenmill
