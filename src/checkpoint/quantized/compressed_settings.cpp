#include "checkpoint/quantized/compressed_settings.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/json.h"
#include "checkpoint/quantized/settings.h"

namespace tokenmill::quantized {
namespace {

constexpr int kMxGroup = 32;

// mxfp8-quantized is FP8 whose scales are powers of two.
std::string read_layout(const Config& settings) {
  return read_choice(
      settings, "format",
      {"naive-quantized", "int-quantized", "float-quantized", "pack-quantized",
       "mxfp4-pack-quantized", "mxfp8-quantized", "mixed-precision", "dense", "fakequant"});
}

// Rotations that were folded into the weights need nothing of us.
bool has_online_transform(const Json& transforms) {
  if (!transforms.is_structured()) return false;
  if (transforms.contains("location")) {
    const Json& location = transforms["location"];
    return location != "weight_input" && location != "weight_output";
  }
  return std::any_of(transforms.begin(), transforms.end(), has_online_transform);
}

std::string read_strategy(const Config& weights) {
  if (weights.find<std::string>("strategy")) {
    return read_choice(weights, "strategy", {"tensor", "channel", "group", "block"});
  }
  const std::optional<int> group_size = weights.find<int>("group_size");
  if (!group_size) return "tensor";
  return *group_size > 0 ? "group" : "channel";
}

// Sets the group's block, and describes it.
std::string read_scaling(const Config& weights, CompressedGroup& group) {
  const std::string strategy = read_strategy(weights);
  if (strategy == "tensor") return "per tensor";
  if (strategy != "block") {
    group.block = {1, strategy == "group" ? read_group_size(weights, "group_size", 0) : 0};
    return describe_groups(group.block.columns);
  }
  group.block = read_block_size(weights, "block_structure");
  return fmt::format("blocks of {}x{}", group.block.rows, group.block.columns);
}

// `dynamic` is true, false or "local".
bool is_static_int8(const Config& inputs) {
  return inputs.json().value("dynamic", Json(false)) == false &&
         inputs.find<std::string>("type").value_or("int") == "int" &&
         inputs.find<int>("num_bits").value_or(8) == 8;
}

CompressedGroup read_group(const Config& settings, const Config& weights) {
  read_layout(settings);
  CompressedGroup group{.targets = {settings, "targets"},
                        .is_float = read_choice(weights, "type", {"int", "float"}) == "float",
                        .bits = weights.find<int>("num_bits").value_or(8),
                        .symmetric = weights.find<bool>("symmetric").value_or(true)};
  if (group.bits != 4 && group.bits != 8) weights.reject_value("num_bits", "4 or 8");
  if (group.is_float && !group.symmetric) weights.reject_value("symmetric", "true for floats");
  const std::string scaling = read_scaling(weights, group);
  if (group.is_float && group.bits == 4) {
    if (group.block.columns != kMxGroup) weights.reject_value("group_size", "32 for 4-bit floats");
    group.description = "MXFP4";
    return group;
  }
  const std::optional<Config> inputs = settings.section("input_activations");
  group.has_static_inputs = inputs && is_static_int8(*inputs);
  const int input_bits = inputs ? inputs->find<int>("num_bits").value_or(8) : 16;
  group.description = group.is_float
                          ? "FP8, " + scaling
                          : fmt::format("W{}A{}{}, {}", group.bits, input_bits,
                                        group.has_static_inputs ? " static" : "", scaling);
  return group;
}

}  // namespace

Targets::Targets(const Config& settings, std::string_view key) {
  const auto listed = settings.find<std::vector<std::string>>(key);
  if (!listed) return;
  for (const std::string& target : *listed) {
    if (target.starts_with("re:")) {
      patterns_.push_back(read_pattern(settings, key, target.substr(3)));
    } else {
      names_.push_back(target);
    }
  }
  std::ranges::sort(names_);
}

Targets::Match Targets::match(const std::string& module) const {
  if (std::ranges::binary_search(names_, module)) return Match::by_name;
  if (std::ranges::any_of(patterns_, [&](const NamePattern& matches) { return matches(module); })) {
    return Match::by_pattern;
  }
  const bool is_table = module.ends_with("embed_tokens") || module.ends_with("embeddings");
  const std::string class_name = is_table ? "Embedding" : "Linear";
  return std::ranges::binary_search(names_, class_name) ? Match::by_class : Match::none;
}

CompressedSettings::CompressedSettings(const Config& settings) : ignore(settings, "ignore") {
  const std::string layout = read_layout(settings);
  if (const auto sparsity = settings.section("sparsity_config")) {
    read_choice(*sparsity, "format", {"dense"});
  }
  const std::optional<Config> transforms = settings.section("transform_config");
  if (transforms && has_online_transform(transforms->json())) {
    settings.reject("transform_config", "rotates activations as the model runs: not supported");
  }
  if (const std::optional<Config> listed = settings.section("config_groups")) {
    for (const std::string& name : listed->keys()) {
      const std::optional<Config> group = listed->section(name);
      const std::optional<Config> weights = group ? group->section("weights") : std::nullopt;
      if (weights) groups.push_back(read_group(*group, *weights));
    }
  }
  is_dense = groups.empty() || layout == "dense" || layout == "fakequant";
}

const CompressedGroup* CompressedSettings::group_of(const std::string& module) const {
  const CompressedGroup* closest = nullptr;
  Targets::Match best = Targets::Match::none;
  for (const CompressedGroup& group : groups) {
    const Targets::Match match = group.targets.match(module);
    if (match <= best) continue;
    best = match;
    closest = &group;
  }
  return closest;
}

}  // namespace tokenmill::quantized
