#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "quant/float_types.h"
#include "quant/quantized_matrix.h"

namespace tokenmill::gguf {

// A row is stored as a run of blocks, each with its own scales.
struct TensorType {
  uint32_t id = 0;
  std::string_view name;
  uint64_t block_values = 1;
  uint64_t block_bytes = 0;
  std::optional<FloatType> float_type;  // If not, the other two are set.
  QuantScheme scheme;
  void (*unpack_row)(const std::byte* from, QuantizedRow& to) = nullptr;
};

// Null for a type that we do not read.
const TensorType* find_type(uint32_t id);
const TensorType* find_type(std::string_view name);

// Follows "tensor NAME" in a message.
std::string describe_unsupported(uint32_t id);

}  // namespace tokenmill::gguf
