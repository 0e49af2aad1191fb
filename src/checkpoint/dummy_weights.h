#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

#include "quant/float_types.h"
#include "quant/quantized_matrix.h"

namespace tokenmill {

// Random weights that depend only on the seed and the tensor's name. The rows of a matrix are
// overlapping windows of one list of random values, so even the largest takes a few megabytes.
class DummyWeights {
 public:
  DummyWeights(FloatType type, uint64_t seed) : type_(type), seed_(seed) {}

  // These throw Error for a size that no model has. The matrix points into this object.
  FloatMatrix matrix(std::string_view name, uint64_t rows, uint64_t columns);
  QuantizedMatrix quantized(std::string_view name, const QuantScheme& scheme, int rows,
                            int columns) const;
  std::vector<float> vector(std::string_view name, uint64_t size) const;

 private:
  uint64_t seed_of(std::string_view name) const;

  FloatType type_;
  uint64_t seed_;
  std::deque<std::vector<std::byte>> lists_;  // Each is the start of the next, which is longer.
};

}  // namespace tokenmill
