#pragma once

#include <memory>
#include <vector>

#include "layers/weight_loader.h"
#include "models/pooling/recipe.h"

namespace tokenmill {

// The small linear layers that follow the pooling. They are never quantized.
class PoolingHead {
 public:
  PoolingHead(Backend& backend, int input_width, int max_rows)
      : backend_(backend), width_(input_width), max_rows_(max_rows) {}

  void add(WeightLoader& loader, const Projection& projection, bool biased, Activation activation);
  // From the module's own folder, unless `model_loader` makes up its weights.
  void add(WeightLoader& model_loader, const DenseModule& module);

  int width() const { return width_; }

  // Returns `pooled` itself if there are no layers.
  Activations& run(Activations& pooled);

 private:
  struct Layer {
    std::unique_ptr<Matrix> matrix;
    std::unique_ptr<Activations> output;
  };

  Backend& backend_;
  int width_;
  int max_rows_;
  std::vector<Layer> layers_;
};

}  // namespace tokenmill
