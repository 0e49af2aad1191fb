#pragma once

#include <optional>
#include <vector>

#include "checkpoint/config.h"

namespace tokenmill {

// Rotary position embedding, with any scaling applied.
struct Rotary {
  std::vector<float> frequencies;  // Radians per position, for each pair of a head's channels.
  float scale = 1;                 // Multiplies queries and keys.
  // The scaling stretches the context by `stretch`, from `unstretched_length` if that is set and
  // otherwise from the length that the config states.
  double stretch = 1;
  std::optional<int> unstretched_length;
};

// Reads rope_theta, and rope_scaling or rope_parameters. Throws Error for an unknown type.
Rotary read_rotary(const Config& config, int head_width);

}  // namespace tokenmill
