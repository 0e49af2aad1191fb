#include "models/max_length.h"

#include "models/families.h"
#include "models/families/common_keys.h"

namespace tokenmill {

namespace {

constexpr double kBaseTheta = 10'000;

// The model's own code has these switches, and every published text model sets them alike.
void refuse_other_variants(const Config& config) {
  for (const char* key : {"rmsnorm", "post_layer_norm", "original_rope"}) {
    if (config.find<bool>(key) == false) config.reject_value(key, "true");
  }
  for (const char* key : {"apply_residual_connection_post_layernorm", "position_encoding_2d"}) {
    if (config.flag(key)) config.reject_value(key, "false");
  }
}

AttentionShape read_attention(const Config& config, int hidden_width) {
  const HeadKeys keys{
      .kv_heads = config.flag("multi_query_attention") ? "multi_query_group_num" : "",
      .width = "kv_channels"};
  AttentionShape attention = read_heads(config, hidden_width, keys);
  if (attention.head_width % 4 != 0) config.reject_value(keys.width, "a multiple of 4");
  attention.output_bias = config.flag("add_bias_linear");
  attention.qkv_bias = attention.output_bias || config.flag("add_qkv_bias");
  attention.pairs = RotaryPairs::neighbours;
  attention.names = {.inputs = {"query_key_value"}, .output = "dense"};
  return attention;
}

}  // namespace

// ChatGLM2, ChatGLM3 and the first GLM-4, which ship their own code: GLM under other names.
DecoderShape read_chatglm(const Config& config) {
  refuse_other_variants(config);
  DecoderShape shape;
  shape.vocab_size = read_width(config, "padded_vocab_size");
  shape.hidden_width = read_width(config, "hidden_size");
  shape.stated_length = read_stated_length(config);
  shape.layers.resize(read_count(config, "num_layers"));
  shape.norm.epsilon = config.positive<double>("layernorm_epsilon", 1e-5);
  shape.attention = read_attention(config, shape.hidden_width);
  shape.rotary = make_rotary(kBaseTheta * config.positive<double>("rope_ratio", 1),
                             shape.attention.head_width / 2);
  shape.mlp = {.inner_width = read_width(config, "ffn_hidden_size"),
               .bias = config.flag("add_bias_linear"),
               .names = {.gate = "dense_h_to_4h", .up = "dense_h_to_4h", .down = "dense_4h_to_h"}};
  shape.tied_head = config.flag("tie_word_embeddings");
  shape.names = {.prefixes = {"transformer.", ""},
                 .heads = {"transformer.output_layer", "output_layer"},
                 .embedding = "embedding.word_embeddings",
                 .layers = "encoder.layers",
                 .final_norm = "encoder.final_layernorm",
                 .attention = "self_attention",
                 .unused_suffixes = {"rotary_pos_emb.inv_freq"}};
  return shape;
}

}  // namespace tokenmill
