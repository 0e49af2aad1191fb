#include "models/families.h"
#include "models/families/common_keys.h"

namespace tokenmill {

DecoderShape read_granite(const Config& config) {
  DecoderShape shape = read_llama(config);
  shape.embedding_scale = config.positive<double>("embedding_multiplier", 1);
  shape.attention.scale = config.positive<double>("attention_multiplier", 1);
  shape.residual_scale = config.positive<double>("residual_multiplier", 1);
  shape.logit_scale = 1 / config.positive<double>("logits_scaling", 1);
  return shape;
}

}  // namespace tokenmill
