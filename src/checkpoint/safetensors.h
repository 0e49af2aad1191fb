#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "quant/float_types.h"

namespace tokenmill {

struct StoredTensor {
  std::string name;
  std::string dtype;              // As the file spells it.
  std::optional<FloatType> type;  // Empty unless it is one that we compute with.
  std::vector<uint64_t> shape;
  std::span<const std::byte> data;  // Of the right size for `type` and `shape`.
};

// The tensors of a safetensors file, pointing into `file`. Throws Error if it is damaged.
std::vector<StoredTensor> parse_safetensors(std::span<const std::byte> file);

}  // namespace tokenmill
