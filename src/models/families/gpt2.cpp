#include "models/families.h"
#include "models/families/common_keys.h"

namespace tokenmill {

namespace {

AttentionShape read_attention(const Config& config, int hidden_width) {
  AttentionShape attention =
      read_heads(config, hidden_width, {.query_heads = "n_head", .kv_heads = "", .width = ""});
  if (!config.flag("scale_attn_weights")) attention.scale = 1;
  attention.qkv_bias = attention.output_bias = true;
  attention.names = {.inputs = {"c_attn"}, .output = "c_proj"};
  attention.transposed = true;
  return attention;
}

}  // namespace

DecoderShape read_gpt2(const Config& stated) {
  const Config config =
      stated.with_defaults(R"({"scale_attn_weights": true, "tie_word_embeddings": true})");
  DecoderShape shape;
  shape.vocab_size = read_width(config, "vocab_size");
  shape.hidden_width = read_width(config, "n_embd");
  shape.stated_length = read_width(config, "n_positions", 1024);
  shape.layers.resize(read_count(config, "n_layer"));
  if (config.flag("scale_attn_by_inverse_layer_idx")) {
    for (size_t i = 0; i < shape.layers.size(); ++i) shape.layers[i].score_gain = 1.0 / (i + 1);
  }
  shape.norm = {NormKind::layer,
                static_cast<float>(config.positive<double>("layer_norm_epsilon", 1e-5))};
  shape.attention = read_attention(config, shape.hidden_width);
  shape.mlp = {.inner_width = read_width(config, "n_inner", 4 * shape.hidden_width),
               .bias = true,
               .activation = read_activation(config, "activation_function", Activation::gelu_tanh),
               .names = {.gate = "", .up = "c_fc", .down = "c_proj"},
               .transposed = true};
  shape.tied_head = config.flag("tie_word_embeddings");
  shape.names = {.prefixes = {"transformer.", ""},
                 .embedding = "wte",
                 .positions = "wpe",
                 .layers = "h",
                 .final_norm = "ln_f",
                 .attention_norm = "ln_1",
                 .attention = "attn",
                 .mlp_norm = "ln_2",
                 .unused_suffixes = {".attn.bias", ".attn.masked_bias"}};  // The causal mask.
  return shape;
}

}  // namespace tokenmill
