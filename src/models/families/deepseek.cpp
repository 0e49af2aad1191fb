#include <fmt/core.h>

#include "base/error.h"

#include "models/families.h"
#include "models/families/common_keys.h"

namespace tokenmill {

namespace {

Scoring read_scoring(const Config& config) {
  const std::optional<std::string> name = config.find<std::string>("scoring_func");
  if (name == "sigmoid") return Scoring::sigmoid;
  if (name != "softmax") config.reject_value("scoring_func", "softmax or sigmoid");
  return Scoring::softmax;
}

void read_selection(const Config& config, ExpertsShape& experts) {
  const std::optional<std::string> method = config.find<std::string>("topk_method");
  if (method == "greedy") return;
  Routing& routing = experts.routing;
  if (method == "noaux_tc") {
    experts.has_correction = true;
    routing.group_score = GroupScore::sum_of_best_two;
  } else if (method != "group_limited_greedy") {
    config.reject_value("topk_method", "greedy, group_limited_greedy or noaux_tc");
  }
  routing.groups = read_count(config, "n_group", 1);
  routing.chosen_groups = read_count(config, "topk_group", 1);
  try {
    check_routing(routing);
  } catch (const Error& error) {
    config.reject("n_group", fmt::format("and topk_group do not fit: {}", error.what()));
  }
}

void read_deepseek_experts(const Config& config, DecoderShape& shape) {
  const int dense_layers = config.find<int>("first_k_dense_replace").value_or(0);
  const int period = config.positive<int>("moe_layer_freq", 1);
  const auto is_sparse = [&](int index) { return index >= dense_layers && index % period == 0; };
  read_experts(config, "moe_intermediate_size", is_sparse, shape);

  ExpertsShape& experts = shape.experts;
  experts.routing.scoring = read_scoring(config);
  experts.routing.scale = config.positive<double>("routed_scaling_factor", 1);
  read_selection(config, experts);
  if (config.find<int>("n_shared_experts").value_or(0) == 0) return;
  const int64_t width =
      int64_t{read_count(config, "n_shared_experts")} * experts.expert.inner_width;
  if (width > kLargestWidth) config.reject_value("n_shared_experts", "smaller");
  experts.routing.shared = SharedExpert::whole;
  experts.shared_name = "shared_experts";
  experts.shared_inner_width = static_cast<int>(width);
}

// Layers that predict further tokens are saved after the others. They are not run.
void skip_prediction_layers(const Config& config, DecoderShape& shape) {
  if (config.find<int>("num_nextn_predict_layers").value_or(0) == 0) return;
  const int count = read_count(config, "num_nextn_predict_layers");
  for (int extra = 0; extra < count; ++extra) {
    shape.names.unused_prefixes.push_back(
        fmt::format("model.layers.{}.", shape.layers.size() + extra));
  }
}

DecoderShape read_deepseek(const Config& config) {
  DecoderShape shape = read_stack(config);
  shape.latent = read_latent_shape(config);
  shape.rotary = shape.latent->rotary;
  read_deepseek_experts(config, shape);
  skip_prediction_layers(config, shape);
  return shape;
}

}  // namespace

DecoderShape read_deepseek_v2(const Config& stated) {
  return read_deepseek(stated.with_defaults(
      R"({"scoring_func": "softmax", "topk_method": "greedy", "n_shared_experts": 2})"));
}

// R1 has this architecture too.
DecoderShape read_deepseek_v3(const Config& stated) {
  return read_deepseek(stated.with_defaults(R"({
    "scoring_func": "sigmoid", "topk_method": "noaux_tc", "norm_topk_prob": true,
    "routed_scaling_factor": 2.5, "n_group": 8, "topk_group": 4, "n_shared_experts": 1,
    "first_k_dense_replace": 3, "num_nextn_predict_layers": 1})"));
}

}  // namespace tokenmill
