#include "models/registry.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "checkpoint/checkpoint.h"
#include "layers/weight_loader.h"
#include "models/architectures.h"
#include "models/config_overrides.h"
#include "models/stages.h"

namespace tokenmill {
namespace {

constexpr std::string_view kProcessorFlag = "--mm-processor-kwargs";

struct Match {
  const Family* family;
  std::string architecture;
};

Match match_architectures(const Config& config, const std::vector<std::string>& names) {
  std::vector<std::string_view> known;
  for (const Family& family : families()) {
    const auto found = std::ranges::find_first_of(names, family.architectures);
    if (found != names.end()) return {&family, *found};
    known.push_back(family.architectures.front());
  }
  config.reject("architectures", fmt::format("{} is not supported (these are: {})",
                                             fmt::join(names, ", "), fmt::join(known, ", ")));
}

Match match_model_type(const Config& config, const std::string& model_type) {
  std::vector<std::string_view> known;
  for (const Family& family : families()) {
    if (family.model_type == model_type) return {&family, family.architectures.front()};
    known.push_back(family.model_type);
  }
  config.reject("model_type", fmt::format("{} is not supported (these are: {})", model_type,
                                          fmt::join(known, ", ")));
}

Match match_family(const Config& config) {
  const auto architectures = config.find<std::vector<std::string>>("architectures");
  if (architectures && !architectures->empty()) return match_architectures(config, *architectures);
  const auto model_type = config.find<std::string>("model_type");
  if (!model_type) config.reject("architectures", "is missing");
  return match_model_type(config, *model_type);
}

std::shared_ptr<const SavedFormat> saved_format_of(const std::filesystem::path& folder,
                                                   const Config& config, const ModelUse& use) {
  try {
    std::optional<SavedFormat> format = detect_saved_format(folder, config);
    return format ? std::make_shared<const SavedFormat>(std::move(*format)) : nullptr;
  } catch (const Error&) {
    if (use.reads_weights) throw;
    return nullptr;
  }
}

std::string format_name(const SavedFormat* saved, WeightFormat main, bool is_requantized) {
  if (saved == nullptr) return std::string(name_of(main));
  if (!is_requantized) return saved->description();
  return fmt::format("{}, from {}", name_of(main), saved->description());
}

std::optional<FloatType> declared_type(const Config& config) {
  std::optional<std::string> name = config.find<std::string>("dtype");
  if (!name) name = config.find<std::string>("torch_dtype");
  for (const FloatType type : {FloatType::f32, FloatType::f16, FloatType::bf16}) {
    if (name == name_of(weight_format_of(type))) return type;
  }
  const std::optional<Config> text = config.section("text_config");
  return text ? declared_type(*text) : std::nullopt;
}

}  // namespace

ModelConfig read_model_config(const std::filesystem::path& folder, std::string_view overrides,
                              const ModelUse& use) {
  auto json = std::make_shared<Json>(read_config_json(folder));
  apply_overrides(*json, overrides);
  const Config config(json, (is_directory(folder) ? folder / "config.json" : folder).string());
  const Match match = match_family(config);
  const auto saved_format = saved_format_of(folder, config, use);
  const Config processor(
      std::make_shared<const Json>(parse_overrides(use.processor_overrides, kProcessorFlag)),
      std::string(kProcessorFlag));
  auto blueprint = std::make_shared<const Blueprint>(match.family->describe(
      {folder, config, match.architecture, use.task, processor, use.pooling_type}));
  return {blueprint->outline, folder,      match.architecture, declared_type(config), json,
          blueprint,          saved_format};
}

void check_split(const ModelConfig& config, const Shard& shard) {
  if (shard.is_whole()) return;
  if (!config.blueprint->load_follower) {
    throw Error(
        "{} is an encoder, which runs in one process: drop --tensor-parallel-size and "
        "--pipeline-parallel-size",
        config.architecture);
  }
  share_heads(config.query_heads, config.kv_heads, shard);
  if (shard.whole_experts && config.experts > 0) share_out(config.experts, shard, "experts");
  check_stages(config.layers, shard.stages);
}

Checkpoint open_checkpoint(const ModelConfig& config) {
  return Checkpoint(config.folder, config.saved_format);
}

Checkpoint dummy_checkpoint(const ModelConfig& config, uint64_t seed) {
  return {config.stored_type.value_or(FloatType::bf16), seed, config.saved_format};
}

LoadedModel load_model(const ModelConfig& config, Backend& backend, const LoadOptions& options) {
  Checkpoint checkpoint = open_checkpoint(config);
  return load_model(config, checkpoint, backend, options);
}

LoadedModel load_model(const ModelConfig& config, Checkpoint& checkpoint, Backend& backend,
                       const LoadOptions& options) {
  check_split(config, options.shard);
  WeightLoader loader(checkpoint, backend, options.quantization, options.narrow_to, options.shard);
  const Blueprint& blueprint = *config.blueprint;
  const auto& load = options.shard.rank() == 0 ? blueprint.load : blueprint.load_follower;
  std::unique_ptr<Model> model = load(loader, options.limits);
  checkpoint.check_all_taken();
  backend.finish_loading();
  const WeightFormat format = loader.main_format();
  return {std::move(model), format,
          format_name(checkpoint.format(), format, options.quantization.has_value())};
}

}  // namespace tokenmill
