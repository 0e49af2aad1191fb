#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/stored_tensor.h"

// What readers are made of. Every Error names the file and the tensor.
namespace tokenmill::quantized {

// What comes before `suffix` in the names that end with it.
std::vector<std::string> layers_with(const TensorMap& tensors, std::string_view suffix);

// These remove the tensor. `needed_by` is blamed if it is missing.
std::optional<StoredTensor> take_if_present(TensorMap& tensors, const std::string& name);
StoredTensor take(TensorMap& tensors, const std::string& name, const StoredTensor& needed_by);

// Removes the scales that a checkpoint may hold for a quantized KV cache. Ours needs none.
void discard_cache_scales(TensorMap& tensors);

void expect_dtype(const StoredTensor& tensor, std::initializer_list<std::string_view> dtypes);
void expect_shape(const StoredTensor& tensor, std::initializer_list<int64_t> shape);
// `values` were read from the tensor.
void expect_finite(const StoredTensor& tensor, std::span<const float> values);

struct Extent {
  int rows = 0;
  int columns = 0;
};

// Of a tensor that must have two axes, each short enough to be multiplied by 32.
Extent extent_of(const StoredTensor& tensor);

// The caller has checked the dtype and the shape. The data need not be aligned.
template <class T>
T element(const StoredTensor& tensor, size_t index) {
  T value;
  std::memcpy(&value, tensor.data.data() + index * sizeof(T), sizeof(T));
  return value;
}

// All `count` values of a small tensor of any shape, in a float or an integer type. All are finite.
std::vector<float> read_numbers(const StoredTensor& tensor, size_t count);

// Of a tensor that must be in a float type.
ScaleType scale_type_of(const StoredTensor& tensor);

// Scales or offsets for a matrix: one in all, one for each row, or [blocks of rows][groups].
class Grid {
 public:
  // `block` is what one value covers. Where it has a 0, the tensor's shape decides, and must then
  // divide the matrix evenly. The values are floats, I8, or U8 for powers of two (E8M0).
  Grid(StoredTensor tensor, Extent matrix, Extent block = {});

  int group() const { return block_.columns; }
  ScaleType type() const;
  // The value for each group of a row.
  void read(int row, std::span<float> to) const;

 private:
  StoredTensor tensor_;
  Extent block_;
  int groups_ = 1;
};

// Adds `layer`.weight, with the name, file and dtype of `codes` for errors. `read` is called when
// the model takes it, and need not set the matrix's name or size.
void add_weight(TensorMap& tensors, const std::string& layer, const StoredTensor& codes,
                Extent extent, std::function<QuantizedMatrix()> read);

// Adds or replaces a vector that a reader computed from `source`, such as a bias.
void set_vector(TensorMap& tensors, const std::string& name, const StoredTensor& source,
                std::vector<float> values);

// Splits bytes into fields of 4 bits, low one first, or copies them if `bits` is 8. Each field is
// then XORed with `flip`, whose top bit makes two's complement unsigned.
void unpack_codes(const std::byte* from, int bits, uint8_t flip, std::span<uint8_t> to);

}  // namespace tokenmill::quantized
