#pragma once

#include "engine/engine_config.h"
#include "engine/request.h"

namespace tokenmill {

// Throws InvalidRequest for a request that is malformed or could never fit.
void validate(const Request& request, const EngineConfig& config);

[[noreturn]] void refuse_unloaded_adapter();

}  // namespace tokenmill
