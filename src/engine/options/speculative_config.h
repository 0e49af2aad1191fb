#pragma once

#include <string_view>

#include "engine/options/options.h"

namespace tokenmill::options {

// Reads the JSON object of --speculative-config. Throws Error, naming the key at fault.
EngineOptions::Speculation parse_speculative_config(std::string_view object);

}  // namespace tokenmill::options
