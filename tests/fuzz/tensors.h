#pragma once

#include <vector>

#include "base/error.h"
#include "checkpoint/stored_tensor.h"
#include "quant/float_types.h"

namespace tokenmill {

// Reads as many values as the shape of a tensor of floats promises, as a model would.
inline void read_every_float(const StoredTensor& tensor) {
  if (!tensor.type) return;
  uint64_t count = 1;
  for (const uint64_t size : tensor.shape) count *= size;

  check(count == tensor.data.size() / size_of(*tensor.type), "a tensor's data fits its shape");
  std::vector<float> values(count);
  if (count > 0) decode_floats(*tensor.type, tensor.data.data(), values);
}

}  // namespace tokenmill
