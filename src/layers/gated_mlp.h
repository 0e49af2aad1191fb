#pragma once

#include <memory>
#include <string>

#include "layers/weight_loader.h"

namespace tokenmill {

struct MlpShape {
  int inner_width = 0;
  bool bias = false;
};

class GatedMlp {
 public:
  GatedMlp(WeightLoader& loader, const std::string& name, int hidden_width, const MlpShape& shape);

  // hidden += down(silu(gate(x)) * up(x)), where x = norm(hidden), with `inner` as scratch.
  void add_to(Activations& hidden, const Norm& norm, Activations& inner) const;

 private:
  Backend& backend_;
  std::unique_ptr<Matrix> gate_and_up_;
  std::unique_ptr<Matrix> down_;
};

}  // namespace tokenmill
