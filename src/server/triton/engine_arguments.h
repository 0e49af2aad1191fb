#pragma once

#include <filesystem>

#include "engine/options/settings.h"

namespace tokenmill::triton {

// Reads the model.json of a version's folder over `defaults`, which are of options::table(), and
// with enable_lora its multi_lora.json. Throws Error, naming the file, the line and the key.
options::Resolved read_engine_arguments(const std::filesystem::path& folder,
                                        const options::Settings& defaults);

}  // namespace tokenmill::triton
