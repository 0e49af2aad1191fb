#pragma once

#include <string_view>

#include "base/json_fwd.h"

namespace tokenmill {

// Replaces keys of config.json with those of the JSON object `overrides`. Rotary settings take
// effect whichever of their spellings the file uses.
void apply_overrides(Json& config, std::string_view overrides);

}  // namespace tokenmill
