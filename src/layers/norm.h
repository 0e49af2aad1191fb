#pragma once

#include <memory>
#include <string>

#include "layers/weight_loader.h"

namespace tokenmill {

enum class NormKind {
  rms,
  rms_plus_one,  // The checkpoint holds each gain less one, as Gemma's do.
  layer,         // With a bias.
};

struct NormShape {
  NormKind kind = NormKind::rms;
  float epsilon = 0;
};

// The weights of a norm, which back ends apply as part of an operation.
class NormLayer {
 public:
  NormLayer() = default;  // Changes nothing.
  // Takes NAME.weight, and NAME.bias for a LayerNorm or where quantizing added one.
  NormLayer(WeightLoader& loader, const std::string& name, int width, const NormShape& shape);

  Norm get() const { return {gains_.get(), epsilon_, centered_, bias_.get()}; }
  explicit operator bool() const { return gains_ != nullptr; }
  float largest_gain() const { return largest_gain_; }  // By magnitude.

 private:
  std::unique_ptr<Vector> gains_;
  std::unique_ptr<Vector> bias_;
  float epsilon_ = 0;
  bool centered_ = false;
  float largest_gain_ = 0;
};

}  // namespace tokenmill
