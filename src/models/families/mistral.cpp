#include "models/families.h"
#include "models/families/common_keys.h"

namespace tokenmill {

DecoderShape read_mistral(const Config& stated) {
  const Config config = stated.with_defaults(R"({"sliding_window": 4096})");
  DecoderShape shape = read_llama_like(config);
  read_windows(config, every_layer, shape);
  return shape;
}

DecoderShape read_mixtral(const Config& stated) {
  const Config config = stated.with_defaults(R"({"rms_norm_eps": 1e-5, "num_experts_per_tok": 2})");
  DecoderShape shape = read_llama_like(config, {.theta = 1e6});
  read_windows(config, every_layer, shape);
  read_experts(config, "intermediate_size", every_layer, shape);
  shape.experts.routing.renormalizes = true;
  shape.experts.expert.names = {.gate = "w1", .up = "w3", .down = "w2"};
  shape.names.mlps = {"block_sparse_moe", "mlp"};
  return shape;
}

}  // namespace tokenmill
