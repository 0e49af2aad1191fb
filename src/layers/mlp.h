#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "checkpoint/config.h"
#include "layers/weight_loader.h"

namespace tokenmill {

// The activation that `key` names, or else `fallback`. Throws Error for one that is unknown.
Activation read_activation(const Config& config, std::string_view key, Activation fallback);

// An MLP's modules, under its own name.
struct MlpNames {
  // Empty for an MLP without gates. The same as `up` if one tensor holds the gates, then the rest.
  std::string gate = "gate_proj";
  std::string up = "up_proj";
  std::string down = "down_proj";
};

struct MlpShape {
  int inner_width = 0;
  bool bias = false;
  Activation activation = Activation::silu;
  MlpNames names;
  bool transposed = false;  // As in Projection.
  int output_width = 0;     // If it is not the input's.
};

Expert load_mlp_matrices(WeightLoader& loader, const std::string& name, int input_width,
                         const MlpShape& shape, const Shard& shard = {});
// Checks the tensors of an MLP that another rank loads, and marks them as used.
void pass_over_mlp(WeightLoader& loader, const std::string& name, int input_width,
                   const MlpShape& shape);

// down(activation(gate(x)) * up(x)), or without gates down(activation(up(x))).
class Mlp {
 public:
  Mlp(WeightLoader& loader, const std::string& name, int input_width, const MlpShape& shape,
      const Shard& shard = {})
      : backend_(loader.backend()),
        matrices_(load_mlp_matrices(loader, name, input_width, shape, shard)) {}

  // out = or += mlp(norm(in)), with `inner` as scratch. `out` may be `in`.
  void run(const Activations& in, const Norm& norm, Activations& inner, const Write& write,
           Activations& out) const;

 private:
  Backend& backend_;
  Expert matrices_;
};

}  // namespace tokenmill
