#include "checkpoint/quantized/ascend_smoothing.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/error.h"
#include "checkpoint/quantized/lowering.h"

namespace tokenmill::quantized {
namespace {

// The norms whose readers we know, and the start of those readers' names beside them.
constexpr std::pair<std::string_view, const char*> kReaders[] = {
    {"input_layernorm", "self_attn."},
    {"post_attention_layernorm", "mlp."},
    {"model.norm", "lm_head."},
};

bool feeds_only_floats(const TensorMap& tensors, const std::string& norm) {
  for (const auto& [ending, readers] : kReaders) {
    if (!norm.ends_with(ending)) continue;
    const std::string prefix = norm.substr(0, norm.size() - ending.size()) + readers;
    for (auto entry = tensors.lower_bound(prefix);
         entry != tensors.end() && entry->first.starts_with(prefix); ++entry) {
      const auto& [name, tensor] = *entry;
      const bool is_last = name.ends_with(".o_proj.weight") || name.ends_with(".down_proj.weight");
      if (tensor.read_matrix && !is_last) return false;
    }
    return true;
  }
  return false;
}

void move_if_present(TensorMap& tensors, const std::string& from, const std::string& to) {
  if (auto tensor = take_if_present(tensors, from)) tensors.insert_or_assign(to, *tensor);
}

// Only quantized matrices have input rules. The product keeps the type, and so its size.
MatrixPart fold_into(const StoredTensor& weights, const std::vector<float>& multipliers) {
  const auto [rows, columns] = extent_of(weights);
  const FloatType type = *weights.type;
  const size_t stride = columns * size_of(type);
  const auto bytes = std::make_shared<std::vector<std::byte>>(rows * stride);
  std::vector<float> values(columns);
  for (int row = 0; row < rows; ++row) {
    decode_floats(type, &weights.data[row * stride], values);
    for (int i = 0; i < columns; ++i) values[i] *= multipliers[i];
    encode_floats(type, values, &(*bytes)[row * stride]);
  }
  return {FloatMatrix{type, rows, columns, bytes->data()}, bytes};
}

MatrixPart with_multipliers(const StoredTensor& weights, const std::vector<float>& multipliers) {
  if (!weights.read_matrix) return fold_into(weights, multipliers);
  QuantizedMatrix matrix = *weights.read_matrix().quantized();
  matrix.inputs.multipliers = multipliers;
  return matrix;
}

}  // namespace

void choose_smoothed_norms(TensorMap& tensors) {
  for (const std::string& norm : layers_with(tensors, ".module.weight")) {
    const bool keeps_original =
        tensors.contains(norm + ".weight") && feeds_only_floats(tensors, norm);
    for (const char* part : {".weight", ".bias"}) {
      const std::string smoothed = norm + ".module" + part;
      if (!keeps_original) move_if_present(tensors, smoothed, norm + part);
      tensors.erase(smoothed);
    }
  }
}

void attach_input_multipliers(TensorMap& tensors) {
  for (const std::string& layer : layers_with(tensors, ".div.mul_scale")) {
    const StoredTensor factors = *take_if_present(tensors, layer + ".div.mul_scale");
    const StoredTensor weights = take(tensors, layer + ".linear.weight", factors);
    if (!weights.read_matrix) expect_dtype(weights, {"F32", "F16", "BF16"});
    StoredTensor smoothed{
        .name = weights.name, .dtype = weights.dtype, .shape = weights.shape, .file = weights.file};
    smoothed.read_matrix = [weights, values = read_numbers(factors, extent_of(weights).columns)] {
      return with_multipliers(weights, values);
    };
    if (!tensors.emplace(layer + ".weight", std::move(smoothed)).second) {
      throw Error("{} repeats {}.weight", weights.where(), layer);
    }
    move_if_present(tensors, layer + ".linear.bias", layer + ".bias");
  }
}

}  // namespace tokenmill::quantized
