#pragma once

#include <memory>
#include <span>
#include <string>

#include "layers/weight_loader.h"

namespace tokenmill {

// The weights of a norm, which back ends apply as part of the next operation.
class RmsNorm {
 public:
  RmsNorm() = default;  // Changes nothing.
  RmsNorm(Backend& backend, std::span<const float> gains, float epsilon)
      : gains_(backend.load_vector(gains)), epsilon_(epsilon) {}
  RmsNorm(WeightLoader& loader, const std::string& name, int width, float epsilon)
      : RmsNorm(loader.backend(), loader.checkpoint().take_vector(name + ".weight", width),
                epsilon) {}

  Norm get() const { return {gains_.get(), epsilon_}; }

 private:
  std::unique_ptr<Vector> gains_;
  float epsilon_ = 0;
};

}  // namespace tokenmill
