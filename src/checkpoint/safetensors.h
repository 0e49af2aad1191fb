#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "checkpoint/stored_tensor.h"

namespace tokenmill {

// The tensors of a safetensors file, pointing into `file`. Throws Error if it is damaged.
std::vector<StoredTensor> parse_safetensors(std::span<const std::byte> file);

}  // namespace tokenmill
