#pragma once

#include <filesystem>

#include "engine/options/settings.h"

namespace tokenmill::options {

// Reads a YAML map whose keys are flag names. Throws Error, naming the file and the line.
Settings read_config_file(const std::filesystem::path& path, const Table& known);

}  // namespace tokenmill::options
