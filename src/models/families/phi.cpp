#include "models/families.h"
#include "models/families/common_keys.h"

namespace tokenmill {

// Phi-4 has this architecture too.
DecoderShape read_phi3(const Config& stated) {
  const Config config =
      stated.with_defaults(R"({"rms_norm_eps": 1e-5, "max_position_embeddings": 4096})");
  DecoderShape shape = read_llama_like(config);
  read_windows(config, every_layer, shape);
  shape.attention.names.inputs = {"qkv_proj"};
  shape.mlp.names.gate = shape.mlp.names.up = "gate_up_proj";
  return shape;
}

}  // namespace tokenmill
