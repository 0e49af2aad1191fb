#include "layers/mlp.h"

#include <fmt/format.h>

#include <optional>
#include <utility>
#include <vector>

namespace tokenmill {
namespace {

// Transformers' names.
constexpr std::pair<std::string_view, Activation> kActivations[] = {
    {"silu", Activation::silu},
    {"swish", Activation::silu},
    {"gelu", Activation::gelu},
    {"gelu_python", Activation::gelu},
    {"gelu_new", Activation::gelu_tanh},
    {"gelu_fast", Activation::gelu_tanh},
    {"gelu_accurate", Activation::gelu_tanh},
    {"gelu_pytorch_tanh", Activation::gelu_tanh},
    {"quick_gelu", Activation::quick_gelu},
    {"relu", Activation::relu},
    {"tanh", Activation::tanh},
};

std::vector<Projection> first_projections(const std::string& name, const MlpShape& shape) {
  const auto projection = [&](const std::string& module, int outputs) {
    return Projection{name + "." + module, outputs, shape.transposed};
  };
  const MlpNames& names = shape.names;
  if (names.gate.empty()) return {projection(names.up, shape.inner_width)};
  if (names.gate == names.up) return {projection(names.up, 2 * shape.inner_width)};
  return {projection(names.gate, shape.inner_width), projection(names.up, shape.inner_width)};
}

MatrixSource take_up(WeightLoader& loader, const std::string& name, int input_width,
                     const MlpShape& shape) {
  MatrixSource up = loader.take(first_projections(name, shape), input_width, shape.bias);
  up.gated = !shape.names.gate.empty();
  up.activation = shape.activation;
  return up;
}

MatrixSource take_down(WeightLoader& loader, const std::string& name, int input_width,
                       const MlpShape& shape) {
  const Projection down{name + "." + shape.names.down,
                        shape.output_width > 0 ? shape.output_width : input_width,
                        shape.transposed};
  return loader.take({down}, shape.inner_width, shape.bias);
}

}  // namespace

Activation read_activation(const Config& config, std::string_view key, Activation fallback) {
  const std::optional<std::string> wanted = config.find<std::string>(key);
  if (!wanted) return fallback;
  std::vector<std::string_view> names;
  for (const auto& [name, activation] : kActivations) {
    if (name == *wanted) return activation;
    names.push_back(name);
  }
  config.reject_value(key, fmt::format("one of {}", fmt::join(names, ", ")));
}

Expert load_mlp_matrices(WeightLoader& loader, const std::string& name, int input_width,
                         const MlpShape& shape, const Shard& shard) {
  return {loader.load_share(take_up(loader, name, input_width, shape), shard),
          loader.load_share(take_down(loader, name, input_width, shape), shard)};
}

void pass_over_mlp(WeightLoader& loader, const std::string& name, int input_width,
                   const MlpShape& shape) {
  take_up(loader, name, input_width, shape);
  take_down(loader, name, input_width, shape);
}

void Mlp::run(const Activations& in, const Norm& norm, Activations& inner, const Write& write,
              Activations& out) const {
  backend_.linear(in, norm, *matrices_.up, Write::replace, inner);
  backend_.linear(inner, Norm{}, *matrices_.down, write, out);
}

}  // namespace tokenmill
