#include <algorithm>

#include "models/families.h"

namespace tokenmill {
namespace {

constexpr int kDefaultFullLayers = 28;
constexpr int kQwen3HeadWidth = 128;

// Most Qwen configs state a window that no layer uses.
std::optional<int> read_window_in_use(const Config& config, int layers) {
  if (!config.flag("use_sliding_window")) return std::nullopt;
  const auto types = config.find<std::vector<std::string>>("layer_types");
  const bool slides =
      types ? std::ranges::count(*types, "sliding_attention") > 0
            : config.find<int>("max_window_layers").value_or(kDefaultFullLayers) < layers;
  return slides ? read_sliding_window(config) : std::nullopt;
}

}  // namespace

DecoderShape read_qwen2(const Config& config) {
  DecoderShape shape = read_llama_like(config);
  shape.attention.qkv_bias = true;
  shape.sliding_window = read_window_in_use(config, shape.layers);
  return shape;
}

DecoderShape read_qwen3(const Config& config) {
  DecoderShape shape =
      config.omits("head_dim") ? read_llama_like(config, kQwen3HeadWidth) : read_llama_like(config);
  shape.attention.qkv_bias = shape.attention.output_bias = config.flag("attention_bias");
  shape.attention.head_norm_epsilon = shape.norm_epsilon;
  shape.sliding_window = read_window_in_use(config, shape.layers);
  return shape;
}

}  // namespace tokenmill
