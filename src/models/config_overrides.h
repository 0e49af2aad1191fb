#pragma once

#include <string_view>

#include "base/json_fwd.h"

namespace tokenmill {

// The JSON object that was given to `flag`, which errors name.
Json parse_overrides(std::string_view text, std::string_view flag);

// Replaces keys of config.json with those of the JSON object `overrides`, and likewise within
// text_config and vision_config. Rotary settings take effect whichever spelling the file uses.
void apply_overrides(Json& config, std::string_view overrides);

}  // namespace tokenmill
