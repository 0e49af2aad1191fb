#include "layers/norm.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace tokenmill {

NormLayer::NormLayer(WeightLoader& loader, const std::string& name, int width,
                     const NormShape& shape)
    : epsilon_(shape.epsilon), centered_(shape.kind == NormKind::layer) {
  std::vector<float> gains = loader.checkpoint().take_vector(name + ".weight", width);
  for (float& gain : gains) {
    if (shape.kind == NormKind::rms_plus_one) gain += 1;
    largest_gain_ = std::max(largest_gain_, std::abs(gain));
  }
  gains_ = loader.backend().load_vector(gains);
  if (centered_ || loader.has_added_bias(name)) {
    bias_ = loader.backend().load_vector(loader.checkpoint().take_vector(name + ".bias", width));
  }
}

}  // namespace tokenmill
