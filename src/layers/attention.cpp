#include "layers/attention.h"

#include <algorithm>
#include <cmath>

namespace tokenmill {
namespace {

// Ordinary key channels are of the order of 1. One this large costs the rest of its block 4 bits.
constexpr float kOutlierSize = 16;

bool has_outliers(std::span<const float> channels) {
  return std::ranges::any_of(channels, [](float value) { return std::abs(value) > kOutlierSize; });
}

}  // namespace

Attention::Attention(WeightLoader& loader, const std::string& name, int layer, int hidden_width,
                     const AttentionShape& shape)
    : backend_(loader.backend()), layer_(layer), scale_(shape.scale) {
  const MatrixSource qkv = loader.take({{name + ".q_proj", shape.query_width()},
                                        {name + ".k_proj", shape.kv_width()},
                                        {name + ".v_proj", shape.kv_width()}},
                                       hidden_width, shape.qkv_bias);
  qkv_ = loader.load(qkv);
  output_ = loader.load(
      loader.take({{name + ".o_proj", hidden_width}}, shape.query_width(), shape.output_bias));

  if (const std::optional<float> epsilon = shape.head_norm_epsilon) {
    const std::vector<float> key_gains =
        loader.checkpoint().take_vector(name + ".k_norm.weight", shape.head_width);
    query_norm_ = RmsNorm(loader, name + ".q_norm", shape.head_width, *epsilon);
    key_norm_ = RmsNorm(backend_, key_gains, *epsilon);
    has_key_outliers_ = has_outliers(key_gains);
  }
  if (shape.qkv_bias) {
    const auto key_bias = std::span(qkv.bias).subspan(shape.query_width(), shape.kv_width());
    has_key_outliers_ |= has_outliers(key_bias);
  }
}

void Attention::attend(const Activations& hidden, const Norm& norm, const Activations& angles,
                       Activations& qkv, Activations& heads) const {
  backend_.linear(hidden, norm, *qkv_, Write::replace, qkv);
  backend_.attend(qkv, angles, {layer_, scale_, query_norm_.get(), key_norm_.get()}, heads);
}

void Attention::add_output(const Activations& heads, Activations& hidden) const {
  backend_.linear(heads, Norm{}, *output_, Write::add, hidden);
}

}  // namespace tokenmill
