#pragma once

#include <string_view>

#include "base/json_fwd.h"

namespace tokenmill::triton {

// Turns the keywords of vLLM's SamplingParams, as JSON text, into the body of a completion request
// that also has `lora_name`. Throws InvalidRequest, also for a keyword that is unknown.
Json read_sampling_parameters(std::string_view text, int max_depth);

}  // namespace tokenmill::triton
