#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "checkpoint/config.h"
#include "models/decoder_shape.h"

// The parts of config.json that many families share.
namespace tokenmill {

// Far beyond any real model. They keep sums of widths, and products of counts, within an int.
inline constexpr int kLargestWidth = 1 << 24;
inline constexpr int kLargestCount = 1 << 14;

// Positive numbers, up to `limit` or to those bounds.
int read_at_most(const Config& config, std::string_view key, std::optional<int> fallback,
                 int limit);
int read_width(const Config& config, std::string_view key, std::optional<int> fallback = {});
int read_count(const Config& config, std::string_view key, std::optional<int> fallback = {});

// An empty key is not read. The defaults are a key and value for each query head, and heads that
// share out the hidden width.
struct HeadKeys {
  std::string_view query_heads = "num_attention_heads";
  std::string_view kv_heads = "num_key_value_heads";
  std::string_view width = "head_dim";
};
AttentionShape read_heads(const Config& config, int hidden_width, const HeadKeys& keys = {});

// As encoders and image towers have them: with biases, and sharing out hidden_size exactly.
AttentionShape read_encoder_heads(const Config& config, int hidden_width, std::string_view key);

// Llama's keys, but for those of its attention and rotary.
DecoderShape read_stack(const Config& config);
// With them. It sets no biases and no window.
DecoderShape read_llama_like(const Config& config, const RotaryDefaults& rotary = {});

// Gives sliding_window, unless that is null, to the layers that layer_types says slide. Without
// that list, `slides` decides by a layer's index.
void read_windows(const Config& config, const std::function<bool(int)>& slides,
                  DecoderShape& shape);
inline bool every_layer(int /*index*/) { return true; }

// A list with an item for each layer. It may be longer, as when --hf-overrides drops layers.
template <class T>
std::optional<std::vector<T>> find_by_layer(const Config& config, std::string_view key,
                                            const DecoderShape& shape) {
  std::optional<std::vector<T>> list = config.find<std::vector<T>>(key);
  if (list && list->size() < shape.layers.size()) {
    config.reject_value(key, "a list with an item for each layer");
  }
  return list;
}

// Reads how many experts there are and how many a token takes, and gives them to the layers whose
// index satisfies `is_sparse`. Each is like the MLP, but for its width.
void read_experts(const Config& config, std::string_view width_key,
                  const std::function<bool(int)>& is_sparse, DecoderShape& shape);

}  // namespace tokenmill
