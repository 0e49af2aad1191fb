#include "models/stages.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace tokenmill {
namespace {

// The weights that one token meets, over the hidden width.
double layer_cost(const DecoderShape& shape, const LayerTraits& layer) {
  const double attention = shape.latent
                               ? 2.0 * shape.latent->heads_width()
                               : 2.0 * (shape.attention.query_width() + shape.attention.kv_width());
  if (!layer.has_experts) {
    return attention + (shape.mlp.names.gate.empty() ? 2.0 : 3.0) * shape.mlp.inner_width;
  }
  const ExpertsShape& experts = shape.experts;
  return attention + 3.0 * experts.routing.chosen * experts.expert.inner_width +
         3.0 * experts.shared_inner_width;
}

}  // namespace

void check_stages(int layers, int stages) {
  if (stages <= layers) return;
  throw Error("--pipeline-parallel-size {} is more than the model's {} layers", stages, layers);
}

std::vector<Range> deal_layers(const DecoderShape& shape, int stages) {
  const int layers = static_cast<int>(shape.layers.size());
  if (stages == 1) return {{0, layers}};
  check_stages(layers, stages);
  const double head =
      shape.has_head ? shape.vocab_size / layer_cost(shape, shape.layers.back()) : 0;
  const auto fair = static_cast<int>(std::lround((layers + head) / stages - head));
  std::vector<Range> ranges = {{0, std::clamp(fair, 1, layers - stages + 1)}};
  const int first = ranges.front().count;
  for (const Range& range : deal(layers - first, stages - 1)) {
    ranges.push_back({first + range.first, range.count});
  }
  return ranges;
}

StageTensors::StageTensors(const DecoderShape& shape, const Shard& shard, const std::string& root) {
  const Range own = deal_layers(shape, shard.stages)[shard.stage];
  for (const std::string& prefix : shape.names.prefixes) {
    for (int layer = 0; layer < std::ssize(shape.layers); ++layer) {
      (own.contains(layer) ? own_layers_ : other_layers_)
          .push_back(fmt::format("{}{}{}.{}.", root, prefix, shape.names.layers, layer));
    }
  }
}

void StageTensors::discard_other_layers(Checkpoint& checkpoint) const {
  for (const std::string& prefix : other_layers_) checkpoint.discard_prefix(prefix);
}

void StageTensors::keep_only_own_layers(Checkpoint& checkpoint) const {
  discard_other_layers(checkpoint);
  for (const std::string& name : checkpoint.names()) {
    const auto starts = [&](const std::string& prefix) { return name.starts_with(prefix); };
    if (std::ranges::none_of(own_layers_, starts)) checkpoint.discard_prefix(name);
  }
}

}  // namespace tokenmill
