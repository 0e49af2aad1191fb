#include <cmath>

#include "models/families.h"
#include "models/families/common_keys.h"

namespace tokenmill {

namespace {

// Gemma's published configs leave out many of these.
constexpr std::string_view kDefaults = R"({
  "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
  "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
  "query_pre_attn_scalar": 256, "sliding_window": 4096, "tie_word_embeddings": true})";

// Every `period`-th layer has full attention. This leaves the rotary unset.
DecoderShape read_gemma(const Config& config, int period) {
  if (config.flag("use_bidirectional_attention")) {
    config.reject("use_bidirectional_attention", "is not supported");
  }
  DecoderShape shape = read_stack(config);
  shape.embedding_scale = std::sqrt(shape.hidden_width);
  shape.norm.kind = NormKind::rms_plus_one;
  shape.attention = read_heads(config, shape.hidden_width);
  shape.attention.scale = 1 / std::sqrt(config.positive<double>("query_pre_attn_scalar"));
  shape.attention.qkv_bias = shape.attention.output_bias = config.flag("attention_bias");
  read_windows(config, [&](int index) { return (index + 1) % period != 0; }, shape);
  shape.mlp.activation = read_activation(config, "hidden_activation", Activation::gelu_tanh);
  shape.logit_cap = config.positive<double>("final_logit_softcapping", 0);
  shape.names.attention_output_norm = "post_attention_layernorm";
  shape.names.mlp_norm = "pre_feedforward_layernorm";
  shape.names.mlp_output_norm = "post_feedforward_layernorm";
  return shape;
}

}  // namespace

DecoderShape read_gemma2(const Config& stated) {
  const Config config = stated.with_defaults(kDefaults).with_defaults(R"({
    "vocab_size": 256000, "max_position_embeddings": 8192,
    "attn_logit_softcapping": 50, "final_logit_softcapping": 30})");
  DecoderShape shape = read_gemma(config, 2);
  shape.attention.soft_cap = config.positive<double>("attn_logit_softcapping", 0);
  shape.rotary = read_rotary(config, shape.attention.head_width);
  return shape;
}

DecoderShape read_gemma3(const Config& stated) {
  const Config config = stated.with_defaults(kDefaults).with_defaults(
      R"({"vocab_size": 262208, "max_position_embeddings": 131072})");
  DecoderShape shape = read_gemma(config, config.positive<int>("sliding_window_pattern", 6));
  shape.attention.head_norm_epsilon = shape.norm.epsilon;
  shape.attention.head_norm_kind = shape.norm.kind;
  const LayerRotaries rotaries = read_layer_rotaries(config, shape.attention.head_width, 1e6, 1e4);
  shape.rotary = rotaries.full;
  shape.sliding_rotary = rotaries.sliding;
  // Gemma 3 states its length after scaling.
  shape.rotary.stretch = 1;
  shape.rotary.unstretched_length.reset();
  return shape;
}

// The language model within a checkpoint that also takes images.
DecoderShape read_gemma3_without_vision(const Config& config) {
  const std::optional<Config> text = config.section("text_config");
  if (!text) config.reject("text_config", "is missing");
  DecoderShape shape = read_gemma3(*text);
  shape.tied_head = config.find<bool>("tie_word_embeddings").value_or(shape.tied_head);
  shape.names.prefixes = {"language_model.model.", "model.language_model.", "language_model."};
  shape.names.heads = {"language_model.lm_head", "lm_head"};
  shape.names.unused_prefixes = {"vision_tower.", "multi_modal_projector.", "model.vision_tower.",
                                 "model.multi_modal_projector."};
  return shape;
}

}  // namespace tokenmill
