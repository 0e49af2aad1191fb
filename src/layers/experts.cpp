#include "layers/experts.h"

#include <memory>
#include <vector>

#include "base/error.h"

namespace tokenmill {
namespace {

// A small error in a router's logits swaps whole experts, so it is never quantized.
std::unique_ptr<Matrix> load_router(WeightLoader& loader, const std::string& name, int width,
                                    const ExpertsShape& shape) {
  std::vector<Projection> parts = {{name + ".gate", shape.routing.experts}};
  if (shape.routing.shared == SharedExpert::gated) {
    parts.push_back({fmt::format("{}.{}_gate", name, shape.shared_name), 1});
  }
  return loader.load(WeightLoader::unrounded(loader.take(parts, width, /*biased=*/false)));
}

}  // namespace

void check_routing(const Routing& routing) {
  if (routing.groups < 1 || routing.experts % routing.groups != 0) {
    throw Error("{} experts do not make {} equal groups", routing.experts, routing.groups);
  }
  if (routing.chosen_groups < 1 || routing.chosen_groups > routing.groups) {
    throw Error("cannot choose {} of {} groups of experts", routing.chosen_groups, routing.groups);
  }
  const int eligible = routing.experts / routing.groups * routing.chosen_groups;
  if (routing.chosen < 1 || routing.chosen > eligible) {
    throw Error("cannot choose {} of {} experts for each token", routing.chosen, eligible);
  }
}

Experts::Experts(WeightLoader& loader, const std::string& name, int hidden_width,
                 const ExpertsShape& shape, int max_rows, const Shard& shard)
    : backend_(loader.backend()) {
  check_routing(shape.routing);
  const size_t adaptable = loader.modules().size();
  mixture_ = {shape.routing, load_router(loader, name, hidden_width, shape)};
  if (shape.has_correction) {
    mixture_.routing.correction = loader.checkpoint().take_vector(
        name + ".gate.e_score_correction_bias", shape.routing.experts);
  }
  mixture_.output_shares = share_out(hidden_width, shard, "hidden channels");
  if (shard.whole_experts) {
    mixture_.expert_shares = share_out(shape.routing.experts, shard, "experts");
  }
  const Range held = own_part(mixture_.expert_shares, shape.routing.experts);
  mixture_.experts.resize(shape.routing.experts);
  for (int index = 0; index < shape.routing.experts; ++index) {
    const std::string expert = fmt::format("{}.experts.{}", name, index);
    if (held.contains(index)) {
      mixture_.experts[index] = load_mlp_matrices(loader, expert, hidden_width, shape.expert,
                                                  shard.whole_experts ? Shard() : shard);
    } else {
      pass_over_mlp(loader, expert, hidden_width, shape.expert);
    }
  }
  // Every row takes a shared expert, so it is always split.
  if (shape.routing.shared != SharedExpert::none) {
    MlpShape shared = shape.expert;
    shared.inner_width = shape.shared_inner_width;
    mixture_.experts.push_back(
        load_mlp_matrices(loader, name + "." + shape.shared_name, hidden_width, shared, shard));
  }
  backend_.reserve_for(mixture_, max_rows);
  // Adapters do not reach into a mixture.
  loader.modules().resize(adaptable);
}

}  // namespace tokenmill
