#include "models/families.h"
#include "models/families/common_keys.h"

namespace tokenmill {

DecoderShape read_llama(const Config& config) {
  DecoderShape shape = read_llama_like(config);
  shape.attention.qkv_bias = shape.attention.output_bias = config.flag("attention_bias");
  shape.mlp.bias = config.flag("mlp_bias");
  return shape;
}

}  // namespace tokenmill
