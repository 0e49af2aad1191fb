
#include "base/error.h"
#include "models/families/common_keys.h"
#include "models/pooling/encoder.h"
#include "models/pooling/families.h"

namespace tokenmill {
namespace {

AttentionShape read_attention(const Config& config, int hidden_width) {
  AttentionShape attention = read_encoder_heads(config, hidden_width, "num_attention_heads");
  attention.names = {{"self.query", "self.key", "self.value"}, "output.dense"};
  return attention;
}

EncoderShape read_bert_like(const ModelFiles& files) {
  const Config& config = files.config;
  if (files.task == ModelTask::generate) {
    throw Error("{} is an encoder, which embeds or classifies but cannot generate",
                files.architecture);
  }
  if (config.flag("is_decoder")) config.reject("is_decoder", "is not supported");
  if (config.find<std::string>("position_embedding_type").value_or("absolute") != "absolute") {
    config.reject_value("position_embedding_type", "\"absolute\"");
  }
  const int hidden_width = read_width(config, "hidden_size");
  return {.vocab_size = read_width(config, "vocab_size"),
          .hidden_width = hidden_width,
          .layers = read_count(config, "num_hidden_layers"),
          .position_rows = read_width(config, "max_position_embeddings", 512),
          .token_types = read_count(config, "type_vocab_size", 2),
          .norm_epsilon = static_cast<float>(config.positive<double>("layer_norm_eps", 1e-12)),
          .attention = read_attention(config, hidden_width),
          .mlp = {.inner_width = read_width(config, "intermediate_size"),
                  .bias = true,
                  .activation = read_activation(config, "hidden_act", Activation::gelu),
                  .names = {.gate = "", .up = "intermediate.dense", .down = "output.dense"}}};
}

}  // namespace

Blueprint describe_bert(const ModelFiles& files) {
  EncoderShape shape = read_bert_like(files);
  shape.prefix = "bert.";
  shape.classifier_hidden = "bert.pooler.dense";
  shape.classifier_output = "classifier";
  return encoder_blueprint(shape, read_pooling_recipe(files, PoolingMode::first));
}

Blueprint describe_roberta(const ModelFiles& files) {
  EncoderShape shape = read_bert_like(files);
  shape.prefix = "roberta.";
  shape.classifier_hidden = "classifier.dense";
  shape.classifier_output = "classifier.out_proj";
  // Positions are counted from just after the padding token's id.
  const int padding = files.config.find<int>("pad_token_id").value_or(1);
  if (padding < 0 || padding >= shape.position_rows - 1) {
    files.config.reject_value("pad_token_id", "well below max_position_embeddings");
  }
  shape.first_position_row = padding + 1;
  return encoder_blueprint(shape, read_pooling_recipe(files, PoolingMode::first));
}

}  // namespace tokenmill
