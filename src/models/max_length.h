#pragma once

#include "checkpoint/config.h"
#include "models/decoder.h"

namespace tokenmill {

// The length that the model was trained or scaled for, derived as vLLM does, but no more than its
// sliding window.
int derive_max_length(const Config& config, const DecoderShape& shape);

}  // namespace tokenmill
