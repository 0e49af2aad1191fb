#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "quant/matrix_part.h"

namespace tokenmill {

struct StoredTensor {
  std::string name;
  std::string dtype;              // As the file spells it.
  std::optional<FloatType> type;  // Empty unless it is one that we compute with.
  std::vector<uint64_t> shape;
  std::span<const std::byte> data;    // Of the right size for `shape`, if the dtype is a known one.
  std::string file;                   // For errors. WeightFiles fills it in.
  std::shared_ptr<const void> owner;  // Of `data`, if a reader computed it.

  // Set by a reader, instead of `type` and `data`, for weights that are not plain floats in row
  // order. `shape` is then that of the weights, and all its axes but the last make the rows. It is
  // called when the model takes the tensor, and may throw Error.
  std::function<MatrixPart()> read_matrix;

  // "FILE: tensor NAME"
  std::string where() const { return file + ": tensor " + name; }
};

using TensorMap = std::map<std::string, StoredTensor>;

}  // namespace tokenmill
