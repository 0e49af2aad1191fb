#pragma once

#include "layers/mlp.h"

namespace tokenmill {

class GatedMlp : public Mlp {
 public:
  using Mlp::Mlp;

  void add_to(Activations& hidden, const Norm& norm, Activations& inner) const {
    run(hidden, norm, inner, Write::add, hidden);
  }
};

}  // namespace tokenmill
