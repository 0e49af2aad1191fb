#include "models/families.h"
#include "models/families/common_keys.h"

namespace tokenmill {

DecoderShape read_glm(const Config& stated) {
  const Config config = stated.with_defaults(R"({
    "head_dim": 128, "num_key_value_heads": 2, "attention_bias": true,
    "rms_norm_eps": 1.5625e-7, "max_position_embeddings": 131072})");
  DecoderShape shape = read_llama_like(config, {.rotated_share = 0.5});
  shape.attention.pairs = RotaryPairs::neighbours;
  shape.attention.qkv_bias = config.flag("attention_bias");
  shape.mlp.names.gate = shape.mlp.names.up = "gate_up_proj";
  return shape;
}

DecoderShape read_glm4(const Config& config) {
  DecoderShape shape = read_glm(config);
  shape.names.attention_output_norm = "post_self_attn_layernorm";
  shape.names.mlp_output_norm = "post_mlp_layernorm";
  return shape;
}

}  // namespace tokenmill
