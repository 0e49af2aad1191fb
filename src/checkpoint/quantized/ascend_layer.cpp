#include "checkpoint/quantized/ascend_layer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <memory>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "checkpoint/quantized/lowering.h"

namespace tokenmill::quantized {
namespace {

// What a type may hold but not need. scale_bias is no bias: it serves the NPU's 4-bit kernel.
constexpr std::array kCompanions = {".weight_scale", ".weight_offset", ".weight_offset_second",
                                    ".scale_bias",   ".input_scale",   ".input_offset",
                                    ".deq_scale",    ".quant_bias"};

// The direction in which two 4-bit codes share a byte, the first in its low half.
enum class Pairs { none, along_inputs, along_outputs };

// Signed integers, which are read with half their range added.
class Codes {
 public:
  Codes(StoredTensor tensor, int bits, Pairs pairs)
      : tensor_(std::move(tensor)), stored_(extent_of(tensor_)), bits_(bits), pairs_(pairs) {
    expect_dtype(tensor_, {"I8"});
  }

  const StoredTensor& tensor() const { return tensor_; }
  QuantScheme scheme() const { return {.bits = bits_, .zero = 1 << (bits_ - 1)}; }

  Extent extent() const {
    return {stored_.rows * (pairs_ == Pairs::along_outputs ? 2 : 1),
            stored_.columns * (pairs_ == Pairs::along_inputs ? 2 : 1)};
  }

  void read(int row, std::span<uint8_t> to) const {
    const std::byte* from = line(pairs_ == Pairs::along_outputs ? row / 2 : row);
    if (pairs_ == Pairs::along_inputs) return unpack_codes(from, 4, 8, to);
    unpack_codes(from, 8, bits_ == 8 ? 0x80 : 0, to);
    if (pairs_ == Pairs::along_outputs) {
      const int shift = row % 2 * 4;
      for (uint8_t& code : to) code = ((code >> shift) & 15) ^ 8;
    } else if (bits_ == 4) {
      uint8_t all_bits = 0;
      for (uint8_t& code : to) {
        code += 8;
        all_bits |= code;
      }
      if (all_bits > 15) throw Error("{} has a value that does not fit 4 bits", tensor_.where());
    }
  }

  // Of 8-bit codes.
  int32_t row_sum(int row) const {
    const auto* first = reinterpret_cast<const int8_t*>(line(row));
    return std::accumulate(first, first + stored_.columns, int32_t{0});
  }

 private:
  const std::byte* line(size_t index) const { return &tensor_.data[index * stored_.columns]; }

  StoredTensor tensor_;
  Extent stored_;
  int bits_;
  Pairs pairs_;
};

uint64_t count_of(const StoredTensor& tensor) {
  return std::accumulate(tensor.shape.begin(), tensor.shape.end(), uint64_t{1}, std::multiplies());
}

// One for the whole matrix, or some for each row.
Grid scales_of(const StoredTensor& tensor, Extent matrix) {
  expect_dtype(tensor, {"F32", "F16", "BF16"});
  return {tensor, matrix, {.rows = count_of(tensor) == 1 ? matrix.rows : 1}};
}

// One value stands for all `count`.
std::vector<float> read_repeated(const StoredTensor& tensor, size_t count) {
  if (count_of(tensor) != 1) return read_numbers(tensor, count);
  std::vector<float> values(count, read_numbers(tensor, 1).front());
  return values;
}

bool is_integer_within(float value, float half_range) {
  return value == std::floor(value) && value >= -half_range && value < half_range;
}

// weight = (code - offset) * scale
QuantizedMatrix read_with_offsets(const Codes& codes, const Grid& scales,
                                  const std::optional<StoredTensor>& stored_offsets) {
  QuantScheme scheme = codes.scheme();
  scheme.group = scales.group();
  scheme.scale_type = scales.type();
  const int zero = scheme.zero;
  const auto [rows, columns] = codes.extent();
  std::vector<float> offsets;
  if (stored_offsets) {
    offsets = read_repeated(*stored_offsets, static_cast<size_t>(rows) * scheme.groups(columns));
  }
  if (std::ranges::all_of(offsets, [](float offset) { return offset == 0; })) {
    offsets = {};
  } else if (std::ranges::all_of(offsets, [=](float it) { return is_integer_within(it, zero); })) {
    scheme.offset = GroupOffset::zero_point;
    scheme.zero = 0;
  } else {  // As HQQ makes them.
    scheme.offset = GroupOffset::minimum;
    scheme.scale_type = ScaleType::f32;
  }
  const auto shared = std::make_shared<const std::vector<float>>(std::move(offsets));
  const auto read_row = [codes, scales, shared, zero](int row, QuantizedRow& to) {
    codes.read(row, to.codes);
    scales.read(row, to.scales);
    const auto offset = [&](size_t group) { return (*shared)[row * to.scales.size() + group]; };
    for (size_t i = 0; i < to.zero_points.size(); ++i) to.zero_points[i] = offset(i) + zero;
    for (size_t i = 0; i < to.minimums.size(); ++i) to.minimums[i] = -offset(i) * to.scales[i];
  };
  return {.scheme = scheme, .read_row = read_row};
}

// weight = code * the group's scale * the row's
QuantizedMatrix read_with_two_scales(const Codes& codes, const Grid& group_scales,
                                     const StoredTensor& row_scales) {
  QuantScheme scheme = codes.scheme();
  scheme.group = group_scales.group();
  const auto factors =
      std::make_shared<const std::vector<float>>(read_repeated(row_scales, codes.extent().rows));
  const auto read_row = [codes, group_scales, factors](int row, QuantizedRow& to) {
    codes.read(row, to.codes);
    group_scales.read(row, to.scales);
    for (float& scale : to.scales) scale *= (*factors)[row];
  };
  return {.scheme = scheme, .read_row = read_row};
}

Pairs pairs_of(AscendType type, const StoredTensor& scales) {
  if (type == AscendType::w4a8) return Pairs::along_outputs;
  if (type != AscendType::w4a16) return Pairs::none;
  const bool has_groups = scales.shape.size() > 1 && scales.shape.back() > 1;
  return has_groups ? Pairs::along_outputs : Pairs::along_inputs;
}

void lower_scaled(TensorMap& tensors, const std::string& name, const StoredTensor& weights,
                  AscendType type, bool packs_pairs) {
  const StoredTensor first = take(tensors, name + ".weight_scale", weights);
  const Codes codes(weights, type == AscendType::w8 ? 8 : 4,
                    packs_pairs ? pairs_of(type, first) : Pairs::none);
  const Grid scales = scales_of(first, codes.extent());
  if (type == AscendType::w4a8 && (tensors.contains(name + ".weight_scale_second") ||
                                   tensors.contains(name + ".weight_offset_second"))) {
    const Grid groups =
        scales_of(take(tensors, name + ".weight_scale_second", weights), codes.extent());
    return add_weight(tensors, name, weights, codes.extent(),
                      [=] { return read_with_two_scales(codes, groups, first); });
  }
  std::optional<StoredTensor> offsets;  // W4A8 is symmetric, whatever it stores.
  if (type != AscendType::w4a8) offsets = take_if_present(tensors, name + ".weight_offset");
  add_weight(tensors, name, weights, codes.extent(),
             [=] { return read_with_offsets(codes, scales, offsets); });
}

StaticRounding read_rounding(const StoredTensor& scale, const StoredTensor& offset) {
  const float step = read_numbers(scale, 1).front();
  if (!std::isnormal(step) || step < 0) {
    throw Error("{} is {}, but should be a positive number", scale.where(), step);
  }
  const float shift = read_numbers(offset, 1).front();
  if (!is_integer_within(shift, 128)) {
    throw Error("{} is {}, but should be an integer from -128 to 127", offset.where(), shift);
  }
  return {step, static_cast<int>(shift)};
}

// For float16 models each is an int64, with the bits of a float32 in its low half.
std::vector<float> read_output_scales(StoredTensor tensor, int rows) {
  expect_dtype(tensor, {"F32", "F16", "BF16", "I64"});
  if (tensor.dtype != "I64") return read_repeated(tensor, rows);
  std::vector<uint32_t> bits(count_of(tensor));
  for (size_t i = 0; i < bits.size(); ++i) bits[i] = element<uint32_t>(tensor, 2 * i);
  tensor.dtype = "F32";
  tensor.type = FloatType::f32;
  tensor.data = std::as_bytes(std::span(bits));
  return read_repeated(tensor, rows);
}

// The NPU computes (rounded inputs . codes + quant_bias) * deq_scale. quant_bias holds the layer's
// bias, and takes the inputs' offset back out, which our back ends do themselves.
std::vector<float> true_bias(const StoredTensor& quant_bias, const Codes& codes, int input_offset,
                             const std::vector<float>& output_scales) {
  expect_dtype(quant_bias, {"I32"});
  expect_shape(quant_bias, {codes.extent().rows});
  std::vector<float> bias(output_scales.size());
  for (int row = 0; row < std::ssize(bias); ++row) {
    const int64_t correction = input_offset == 0 ? 0 : int64_t{input_offset} * codes.row_sum(row);
    bias[row] = (element<int32_t>(quant_bias, row) + correction) * output_scales[row];
  }
  return bias;
}

void lower_static(TensorMap& tensors, const std::string& name, const StoredTensor& weights) {
  const auto part = [&](const char* suffix) { return take(tensors, name + suffix, weights); };
  const Codes codes(weights, 8, Pairs::none);
  const Extent extent = codes.extent();
  const StoredTensor input_scale = part(".input_scale");
  const StaticRounding rounding = read_rounding(input_scale, part(".input_offset"));
  const auto output_scales = std::make_shared<const std::vector<float>>(
      read_output_scales(part(".deq_scale"), extent.rows));

  StoredTensor quant_bias = part(".quant_bias");
  if (quant_bias.shape.size() == 2 && quant_bias.shape.back() == 1) quant_bias.shape.pop_back();
  std::vector<float> bias = true_bias(quant_bias, codes, rounding.offset, *output_scales);
  // A family may insist on a bias, even of zeros, but a tied head can take none.
  tensors.erase(name + ".bias");
  if (!name.ends_with("lm_head") || std::ranges::count(bias, 0.0F) != extent.rows) {
    set_vector(tensors, name + ".bias", quant_bias, std::move(bias));
  }

  QuantizedMatrix matrix{.scheme = codes.scheme(), .inputs = {.rounding = rounding}};
  matrix.scheme.group = extent.columns;
  matrix.read_row = [codes, output_scales, rounding](int row, QuantizedRow& to) {
    codes.read(row, to.codes);
    to.scales.front() = (*output_scales)[row] / rounding.scale;
  };
  add_weight(tensors, name, weights, extent, [matrix] { return matrix; });
}

}  // namespace

void lower_ascend_layer(TensorMap& tensors, const std::string& name, AscendType type,
                        bool packs_pairs) {
  const StoredTensor weights = *take_if_present(tensors, name + ".weight");
  if (type == AscendType::w8_static) {
    lower_static(tensors, name, weights);
  } else {
    lower_scaled(tensors, name, weights, type, packs_pairs);
  }
  for (const char* unused : kCompanions) tensors.erase(name + unused);
}

}  // namespace tokenmill::quantized
