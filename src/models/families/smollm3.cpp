#include "models/families.h"
#include "models/families/common_keys.h"

namespace tokenmill {

DecoderShape read_smollm3(const Config& stated) {
  const Config config = stated.with_defaults(R"({"tie_word_embeddings": true, "rope_theta": 2e6})");
  DecoderShape shape = read_llama(config);
  // In spite of its name, the list has a 1 for each layer that rotates.
  const auto rotating = find_by_layer<int>(config, "no_rope_layers", shape);
  const int interval = config.positive<int>("no_rope_layer_interval", 4);
  for (int index = 0; index < std::ssize(shape.layers); ++index) {
    shape.layers[index].rotates = rotating ? (*rotating)[index] != 0 : (index + 1) % interval != 0;
  }
  if (config.flag("use_sliding_window")) {
    read_windows(config, [&](int index) { return !shape.layers[index].rotates; }, shape);
  }
  return shape;
}

}  // namespace tokenmill
