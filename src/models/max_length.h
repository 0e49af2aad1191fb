#pragma once

#include "checkpoint/config.h"
#include "layers/rotary.h"

namespace tokenmill {

// The least of the lengths that a config gives under its various keys.
int read_stated_length(const Config& config);

// The length that the model was trained or scaled for, derived as vLLM does.
int derive_max_length(int stated_length, const Rotary& rotary);

}  // namespace tokenmill
