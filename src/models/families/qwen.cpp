#include <algorithm>

#include "models/families.h"
#include "models/families/common_keys.h"

namespace tokenmill {

namespace {

constexpr int kDefaultWindowLayers = 28;

int read_window_layers(const Config& config) {
  return config.find<int>("max_window_layers").value_or(kDefaultWindowLayers);
}

// Most Qwen configs state a window that no layer uses.
void read_windows_in_use(const Config& config, const std::function<bool(int)>& slides,
                         DecoderShape& shape) {
  if (!config.flag("use_sliding_window")) return;
  read_windows(config.with_defaults(R"({"sliding_window": 4096})"), slides, shape);
}

void read_dense_windows(const Config& config, DecoderShape& shape) {
  read_windows_in_use(
      config, [&](int index) { return index >= read_window_layers(config); }, shape);
}

void read_qwen_experts(const Config& config, DecoderShape& shape) {
  const int step = config.positive<int>("decoder_sparse_step", 1);
  const auto dense = config.find<std::vector<int>>("mlp_only_layers").value_or(std::vector<int>());
  const auto is_sparse = [&](int index) {
    return (index + 1) % step == 0 && std::ranges::count(dense, index) == 0;
  };
  read_experts(config, "moe_intermediate_size", is_sparse, shape);
}

DecoderShape read_with_head_norms(const Config& config) {
  DecoderShape shape = read_llama_like(config);
  shape.attention.qkv_bias = shape.attention.output_bias = config.flag("attention_bias");
  shape.attention.head_norm_epsilon = shape.norm.epsilon;
  return shape;
}

}  // namespace

DecoderShape read_qwen2(const Config& config) {
  DecoderShape shape = read_llama_like(config);
  shape.attention.qkv_bias = true;
  read_dense_windows(config, shape);
  return shape;
}

DecoderShape read_qwen2_moe(const Config& config) {
  DecoderShape shape = read_llama_like(config);
  shape.attention.qkv_bias = config.find<bool>("qkv_bias").value_or(true);
  const auto slides = [&](int index) {
    return index % 2 == 0 && index < read_window_layers(config);
  };
  read_windows_in_use(config, slides, shape);
  read_qwen_experts(config, shape);
  shape.experts.routing.shared = SharedExpert::gated;
  shape.experts.shared_name = "shared_expert";
  shape.experts.shared_inner_width = read_width(config, "shared_expert_intermediate_size");
  return shape;
}

DecoderShape read_qwen3(const Config& stated) {
  const Config config = stated.with_defaults(R"({"head_dim": 128})");
  DecoderShape shape = read_with_head_norms(config);
  read_dense_windows(config, shape);
  return shape;
}

DecoderShape read_qwen3_moe(const Config& config) {
  DecoderShape shape = read_with_head_norms(config);
  read_windows_in_use(config, every_layer, shape);
  read_qwen_experts(config, shape);
  return shape;
}

}  // namespace tokenmill
