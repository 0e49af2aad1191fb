#include "models/pooling/head.h"

#include "base/error.h"

namespace tokenmill {

void PoolingHead::add(WeightLoader& loader, const Projection& projection, bool biased,
                      Activation activation) {
  MatrixSource source = WeightLoader::unrounded(loader.take({projection}, width_, biased));
  source.activation = activation;
  // A module's file may change while the model's do not, which the packed-weight cache must see.
  source.name += fmt::format(" {} {}", layers_.size(), loader.checkpoint().stamp());
  width_ = projection.outputs;
  layers_.push_back({loader.load(source), backend_.make_activations(max_rows_, width_)});
}

void PoolingHead::add(WeightLoader& model_loader, const DenseModule& module) {
  if (module.inputs != width_) {
    throw Error("{}: in_features is {}, but the module before it gives {}", module.folder.string(),
                module.inputs, width_);
  }
  const Projection projection{"linear", module.outputs};
  if (model_loader.checkpoint().is_dummy()) {
    return add(model_loader, projection, module.bias, module.activation);
  }
  Checkpoint checkpoint(module.folder);
  WeightLoader loader(checkpoint, backend_, std::nullopt, std::nullopt);
  add(loader, projection, module.bias, module.activation);
  checkpoint.check_all_taken();
}

Activations& PoolingHead::run(Activations& pooled) {
  Activations* input = &pooled;
  for (const Layer& layer : layers_) {
    backend_.linear(*input, Norm{}, *layer.matrix, Write::replace, *layer.output);
    input = layer.output.get();
  }
  return *input;
}

}  // namespace tokenmill
