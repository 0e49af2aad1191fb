#include "checkpoint/quantized/lowering.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <utility>

#include "base/error.h"
#include "base/rounding.h"
#include "quant/block_formats.h"

namespace tokenmill::quantized {
namespace {

constexpr uint64_t kLongestAxis = 1 << 24;
constexpr std::array kCacheScales = {
    ".q_scale",      ".k_scale",      ".v_scale",      ".kv_scale",     ".prob_scale",
    ".q_zero_point", ".k_zero_point", ".v_zero_point", ".output_scale", ".output_zero_point"};

[[noreturn]] void throw_bad_shape(const StoredTensor& tensor, std::string_view expected) {
  throw Error("{} has shape [{}], but should have {}", tensor.where(),
              fmt::join(tensor.shape, ", "), expected);
}

template <class T>
void convert(const StoredTensor& tensor, size_t first, std::span<float> to) {
  for (size_t i = 0; i < to.size(); ++i) to[i] = static_cast<float>(element<T>(tensor, first + i));
}

// The tensor's own rows and columns, where a list is one column.
Extent grid_extent(const StoredTensor& tensor) {
  StoredTensor padded = tensor;
  if (padded.shape.size() < 2) padded.shape.resize(2, 1);
  return extent_of(padded);
}

}  // namespace

std::vector<std::string> layers_with(const TensorMap& tensors, std::string_view suffix) {
  std::vector<std::string> layers;
  for (const auto& [name, tensor] : tensors) {
    if (name.ends_with(suffix)) layers.push_back(name.substr(0, name.size() - suffix.size()));
  }
  return layers;
}

std::optional<StoredTensor> take_if_present(TensorMap& tensors, const std::string& name) {
  auto entry = tensors.extract(name);
  if (entry.empty()) return std::nullopt;
  return std::move(entry.mapped());
}

StoredTensor take(TensorMap& tensors, const std::string& name, const StoredTensor& needed_by) {
  std::optional<StoredTensor> tensor = take_if_present(tensors, name);
  if (!tensor) throw Error("{} needs the tensor {}, which is missing", needed_by.where(), name);
  return std::move(*tensor);
}

void discard_cache_scales(TensorMap& tensors) {
  std::erase_if(tensors, [](const auto& entry) {
    return std::ranges::any_of(kCacheScales, [&](auto end) { return entry.first.ends_with(end); });
  });
}

void expect_dtype(const StoredTensor& tensor, std::initializer_list<std::string_view> dtypes) {
  if (std::ranges::find(dtypes, tensor.dtype) != dtypes.end()) return;
  throw Error("{} is {}, but should be {}", tensor.where(), tensor.dtype,
              fmt::join(dtypes, " or "));
}

void expect_shape(const StoredTensor& tensor, std::initializer_list<int64_t> shape) {
  const auto same = [](uint64_t left, int64_t right) { return std::cmp_equal(left, right); };
  if (std::ranges::equal(tensor.shape, shape, same)) return;
  throw_bad_shape(tensor, fmt::format("[{}]", fmt::join(shape, ", ")));
}

void expect_finite(const StoredTensor& tensor, std::span<const float> values) {
  if (std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) return;
  throw Error("{} has a value that is NaN or infinite", tensor.where());
}

Extent extent_of(const StoredTensor& tensor) {
  const auto is_plausible = [](uint64_t size) { return size > 0 && size <= kLongestAxis; };
  if (tensor.shape.size() != 2 || !std::ranges::all_of(tensor.shape, is_plausible)) {
    throw_bad_shape(tensor, fmt::format("two axes of 1 to {}", kLongestAxis));
  }
  return {static_cast<int>(tensor.shape[0]), static_cast<int>(tensor.shape[1])};
}

std::vector<float> read_numbers(const StoredTensor& tensor, size_t count) {
  expect_dtype(tensor, {"F32", "F16", "BF16", "I8", "U8", "I32", "I64"});
  uint64_t held = 1;
  for (const uint64_t size : tensor.shape) held *= size;
  if (held != count) throw_bad_shape(tensor, fmt::format("{} in all", count));
  std::vector<float> values(count);
  if (tensor.type) decode_floats(*tensor.type, tensor.data.data(), values);
  if (tensor.dtype == "I8") convert<int8_t>(tensor, 0, values);
  if (tensor.dtype == "U8") convert<uint8_t>(tensor, 0, values);
  if (tensor.dtype == "I32") convert<int32_t>(tensor, 0, values);
  if (tensor.dtype == "I64") convert<int64_t>(tensor, 0, values);
  expect_finite(tensor, values);
  return values;
}

ScaleType scale_type_of(const StoredTensor& tensor) {
  expect_dtype(tensor, {"F32", "F16", "BF16"});
  if (tensor.type == FloatType::f16) return ScaleType::f16;
  return tensor.type == FloatType::bf16 ? ScaleType::bf16 : ScaleType::f32;
}

Grid::Grid(StoredTensor tensor, Extent matrix, Extent block) : tensor_(std::move(tensor)) {
  expect_dtype(tensor_, {"F32", "F16", "BF16", "I8", "U8", "F8_E8M0"});
  const Extent own = grid_extent(tensor_);
  const auto cover = [&](int stated, int whole, int count) {
    const int size = std::min(stated > 0 ? stated : whole / count, whole);
    if (size > 0 && divide_up(whole, size) == count && (stated > 0 || whole % count == 0)) {
      return size;
    }
    const std::string parts =
        block.columns > 0 ? fmt::format(" in groups of {}", block.columns) : "";
    throw Error("{} has shape [{}], which does not fit weights of shape [{}, {}]{}",
                tensor_.where(), fmt::join(tensor_.shape, ", "), matrix.rows, matrix.columns,
                parts);
  };
  block_ = {cover(block.rows, matrix.rows, own.rows),
            cover(block.columns, matrix.columns, own.columns)};
  groups_ = own.columns;
}

ScaleType Grid::type() const {
  return tensor_.dtype == "U8" || tensor_.dtype == "F8_E8M0" ? ScaleType::e8m0
                                                             : scale_type_of(tensor_);
}

void Grid::read(int row, std::span<float> to) const {
  check(std::ssize(to) == groups_, "room for each group's value");
  const size_t first = static_cast<size_t>(row / block_.rows) * groups_;
  if (tensor_.type) {
    decode_floats(*tensor_.type, tensor_.data.data() + first * size_of(*tensor_.type), to);
  } else if (tensor_.dtype == "I8") {
    convert<int8_t>(tensor_, first, to);
  } else {
    for (int i = 0; i < groups_; ++i) to[i] = e8m0_to_float(element<uint8_t>(tensor_, first + i));
  }
  expect_finite(tensor_, to);
}

void add_weight(TensorMap& tensors, const std::string& layer, const StoredTensor& codes,
                Extent extent, std::function<QuantizedMatrix()> read) {
  StoredTensor weight{
      .name = codes.name,
      .dtype = codes.dtype,
      .shape = {static_cast<uint64_t>(extent.rows), static_cast<uint64_t>(extent.columns)},
      .file = codes.file};
  weight.read_matrix = [read = std::move(read), extent, name = codes.where()] {
    QuantizedMatrix matrix = read();
    matrix.rows = extent.rows;
    matrix.columns = extent.columns;
    matrix.name = name;
    return MatrixPart(std::move(matrix));
  };
  if (tensors.emplace(layer + ".weight", std::move(weight)).second) return;
  throw Error("{} repeats {}.weight", codes.where(), layer);
}

void set_vector(TensorMap& tensors, const std::string& name, const StoredTensor& source,
                std::vector<float> values) {
  const auto owner = std::make_shared<const std::vector<float>>(std::move(values));
  tensors.insert_or_assign(name, StoredTensor{.name = name,
                                              .dtype = "F32",
                                              .type = FloatType::f32,
                                              .shape = {owner->size()},
                                              .data = std::as_bytes(std::span(*owner)),
                                              .file = source.file,
                                              .owner = owner});
}

void unpack_codes(const std::byte* from, int bits, uint8_t flip, std::span<uint8_t> to) {
  const auto* __restrict bytes = reinterpret_cast<const uint8_t*>(from);
  uint8_t* __restrict codes = to.data();
  const size_t count = to.size();
  if (bits == 8) {
    for (size_t i = 0; i < count; ++i) codes[i] = bytes[i] ^ flip;
    return;
  }
  check(bits == 4, "fields of 4 or 8 bits");
  for (size_t i = 0; i < count / 2; ++i) {
    codes[2 * i] = (bytes[i] & 15) ^ flip;
    codes[2 * i + 1] = (bytes[i] >> 4) ^ flip;
  }
  if (count % 2 != 0) codes[count - 1] = (bytes[count / 2] & 15) ^ flip;
}

}  // namespace tokenmill::quantized
