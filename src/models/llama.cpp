#include <fmt/core.h>

#include <cmath>

#include "models/families.h"

namespace tokenmill {
namespace {

// Far beyond any real model. It keeps heads times width within an int.
constexpr int kLargestHeadSize = 16'384;
constexpr int kDefaultSlidingWindow = 4096;

int read_head_size(const Config& config, std::string_view key, std::optional<int> fallback) {
  const int size = config.positive<int>(key, fallback);
  if (size > kLargestHeadSize)
    config.reject_value(key, fmt::format("at most {}", kLargestHeadSize));
  return size;
}

AttentionShape read_attention(const Config& config, int hidden_width,
                              std::optional<int> default_head_width) {
  const int heads = read_head_size(config, "num_attention_heads", {});
  const int kv_heads = read_head_size(config, "num_key_value_heads", heads);
  if (heads % kv_heads != 0) {
    config.reject_value("num_key_value_heads", "a divisor of num_attention_heads");
  }
  const int width =
      read_head_size(config, "head_dim", default_head_width.value_or(hidden_width / heads));
  if (width == 0 || width % 2 != 0) config.reject_value("head_dim", "a positive even number");
  return {.query_heads = heads,
          .kv_heads = kv_heads,
          .head_width = width,
          .scale = static_cast<float>(1 / std::sqrt(width))};
}

}  // namespace

DecoderShape read_llama_like(const Config& config, std::optional<int> default_head_width) {
  const std::string activation = config.find<std::string>("hidden_act").value_or("silu");
  if (activation != "silu" && activation != "swish") {
    config.reject("hidden_act", fmt::format("\"{}\" is not supported (silu is)", activation));
  }
  DecoderShape shape;
  shape.vocab_size = config.positive<int>("vocab_size");
  shape.hidden_width = config.positive<int>("hidden_size");
  shape.layers = config.positive<int>("num_hidden_layers");
  shape.norm_epsilon = config.positive<double>("rms_norm_eps", 1e-6);
  shape.tied_head = config.flag("tie_word_embeddings");
  shape.attention = read_attention(config, shape.hidden_width, default_head_width);
  shape.mlp.inner_width = config.positive<int>("intermediate_size");
  shape.rotary = read_rotary(config, shape.attention.head_width);
  return shape;
}

std::optional<int> read_sliding_window(const Config& config) {
  if (config.omits("sliding_window")) return kDefaultSlidingWindow;
  if (!config.find<int>("sliding_window")) return std::nullopt;
  return config.positive<int>("sliding_window");
}

DecoderShape read_llama(const Config& config) {
  DecoderShape shape = read_llama_like(config);
  shape.attention.qkv_bias = shape.attention.output_bias = config.flag("attention_bias");
  shape.mlp.bias = config.flag("mlp_bias");
  return shape;
}

DecoderShape read_mistral(const Config& config) {
  DecoderShape shape = read_llama_like(config);
  shape.sliding_window = read_sliding_window(config);
  return shape;
}

}  // namespace tokenmill
