#include "models/families/common_keys.h"

#include <fmt/core.h>

#include <cmath>

#include "models/max_length.h"

namespace tokenmill {

int read_at_most(const Config& config, std::string_view key, std::optional<int> fallback,
                 int limit) {
  const int value = config.positive<int>(key, fallback);
  if (value > limit) config.reject_value(key, fmt::format("at most {}", limit));
  return value;
}

int read_width(const Config& config, std::string_view key, std::optional<int> fallback) {
  return read_at_most(config, key, fallback, kLargestWidth);
}

int read_count(const Config& config, std::string_view key, std::optional<int> fallback) {
  return read_at_most(config, key, fallback, kLargestCount);
}

AttentionShape read_heads(const Config& config, int hidden_width, const HeadKeys& keys) {
  const int heads = read_count(config, keys.query_heads);
  const int kv_heads = read_count(config, keys.kv_heads, heads);
  if (heads % kv_heads != 0) {
    config.reject_value(keys.kv_heads, fmt::format("a divisor of {}", keys.query_heads));
  }
  const int width = read_count(config, keys.width, hidden_width / heads);
  if (width == 0 || width % 2 != 0) {
    if (config.find<int>(keys.width)) config.reject_value(keys.width, "a positive even number");
    config.reject_value(keys.query_heads, "such that a head has a positive even width");
  }
  return {.query_heads = heads,
          .kv_heads = kv_heads,
          .head_width = width,
          .scale = static_cast<float>(1 / std::sqrt(width))};
}

AttentionShape read_encoder_heads(const Config& config, int hidden_width, std::string_view key) {
  const int heads = read_count(config, key);
  if (hidden_width % heads != 0) config.reject_value(key, "a divisor of hidden_size");
  const int width = hidden_width / heads;
  return {.query_heads = heads,
          .kv_heads = heads,
          .head_width = width,
          .scale = static_cast<float>(1 / std::sqrt(width)),
          .qkv_bias = true,
          .output_bias = true};
}

DecoderShape read_stack(const Config& config) {
  if (!config.find<bool>("is_causal").value_or(true)) {
    config.reject("is_causal", "is false, and a decoder that attends both ways is not supported");
  }
  DecoderShape shape;
  shape.vocab_size = read_width(config, "vocab_size");
  shape.hidden_width = read_width(config, "hidden_size");
  shape.stated_length = read_stated_length(config);
  shape.layers.resize(read_count(config, "num_hidden_layers"));
  shape.norm.epsilon = config.positive<double>("rms_norm_eps", 1e-6);
  shape.mlp.inner_width = read_width(config, "intermediate_size");
  shape.mlp.activation = read_activation(config, "hidden_act", Activation::silu);
  shape.tied_head = config.flag("tie_word_embeddings");
  return shape;
}

DecoderShape read_llama_like(const Config& config, const RotaryDefaults& rotary) {
  DecoderShape shape = read_stack(config);
  shape.attention = read_heads(config, shape.hidden_width);
  shape.rotary = read_rotary(config, shape.attention.head_width, rotary);
  return shape;
}

void read_windows(const Config& config, const std::function<bool(int)>& slides,
                  DecoderShape& shape) {
  const auto types = find_by_layer<std::string>(config, "layer_types", shape);
  for (int index = 0; index < std::ssize(shape.layers); ++index) {
    if (types && (*types)[index] == "full_attention") continue;
    if (types && (*types)[index] != "sliding_attention") {
      config.reject(
          "layer_types",
          fmt::format("\"{}\" is not supported (full_attention and sliding_attention are)",
                      (*types)[index]));
    }
    if (types || slides(index))
      shape.layers[index].window = config.positive<int>("sliding_window", 0);
  }
}

void read_experts(const Config& config, std::string_view width_key,
                  const std::function<bool(int)>& is_sparse, DecoderShape& shape) {
  // Transformers 5 saves some families' count under another's key.
  std::string_view count_key = "num_experts";
  for (const char* key : {"num_local_experts", "n_routed_experts"}) {
    if (config.find<int>(key)) count_key = key;
  }
  Routing& routing = shape.experts.routing;
  routing.experts = read_count(config, count_key);
  routing.chosen = read_at_most(config, "num_experts_per_tok", {}, routing.experts);
  routing.renormalizes = config.flag("norm_topk_prob");
  shape.experts.expert = shape.mlp;
  shape.experts.expert.inner_width = read_width(config, width_key);
  for (int index = 0; index < std::ssize(shape.layers); ++index) {
    shape.layers[index].has_experts = is_sparse(index);
  }
}

}  // namespace tokenmill
