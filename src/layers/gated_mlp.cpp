#include "layers/gated_mlp.h"

namespace tokenmill {

GatedMlp::GatedMlp(WeightLoader& loader, const std::string& name, int hidden_width,
                   const MlpShape& shape)
    : backend_(loader.backend()) {
  MatrixSource gate_and_up = loader.take(
      {{name + ".gate_proj", shape.inner_width}, {name + ".up_proj", shape.inner_width}},
      hidden_width, shape.bias);
  gate_and_up.gated = true;
  gate_and_up_ = loader.load(gate_and_up);
  down_ = loader.load(
      loader.take({{name + ".down_proj", hidden_width}}, shape.inner_width, shape.bias));
}

void GatedMlp::add_to(Activations& hidden, const Norm& norm, Activations& inner) const {
  backend_.linear(hidden, norm, *gate_and_up_, Write::replace, inner);
  backend_.linear(inner, Norm{}, *down_, Write::add, hidden);
}

}  // namespace tokenmill
