#pragma once

#include <string>

#include "layers/mlp.h"
#include "layers/weight_loader.h"

namespace tokenmill {

// Under the layer's name, the router is `gate` and the experts are `experts.N`.
struct ExpertsShape {
  Routing routing;  // But for `correction`, which is loaded.
  MlpShape expert;
  bool has_correction = false;  // gate.e_score_correction_bias
  // Several shared experts are saved as one, of their total width. Its gate is SHARED_NAME_gate.
  std::string shared_name;
  int shared_inner_width = 0;
};

// Throws Error if the routing asks for more experts or groups than it has.
void check_routing(const Routing& routing);

// A mixture of experts, which stands where an MLP would.
class Experts {
 public:
  Experts(WeightLoader& loader, const std::string& name, int hidden_width,
          const ExpertsShape& shape, int max_rows, const Shard& shard = {});

  // out = or += experts(norm(in)). `out` may be `in`.
  void run(const Activations& in, const Norm& norm, const Write& write, Activations& out) const {
    backend_.mix_experts(in, norm, mixture_, write, out);
  }

 private:
  Backend& backend_;
  Mixture mixture_;
};

}  // namespace tokenmill
