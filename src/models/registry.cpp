#include "models/registry.h"

#include <fmt/format.h>

#include <array>

#include "base/json.h"
#include "models/config_overrides.h"
#include "models/families.h"
#include "models/max_length.h"

namespace tokenmill {
namespace {

struct Family {
  std::string_view architecture;
  std::string_view model_type;
  DecoderShape (*read)(const Config&);
};

constexpr std::array kFamilies = {
    Family{"LlamaForCausalLM", "llama", read_llama},
    Family{"MistralForCausalLM", "mistral", read_mistral},
    Family{"Qwen2ForCausalLM", "qwen2", read_qwen2},
    Family{"Qwen3ForCausalLM", "qwen3", read_qwen3},
};

const Family& family_named(const Config& config, std::string_view key,
                           std::string_view Family::* field,
                           const std::vector<std::string>& names) {
  std::vector<std::string_view> known;
  for (const Family& family : kFamilies) {
    if (std::ranges::find(names, family.*field) != names.end()) return family;
    known.push_back(family.*field);
  }
  config.reject(key, fmt::format("{} is not supported (these are: {})", fmt::join(names, ", "),
                                 fmt::join(known, ", ")));
}

const Family& family_of(const Config& config) {
  const auto architectures = config.find<std::vector<std::string>>("architectures");
  if (architectures && !architectures->empty()) {
    return family_named(config, "architectures", &Family::architecture, *architectures);
  }
  const auto model_type = config.find<std::string>("model_type");
  if (!model_type) config.reject("architectures", "is missing");
  return family_named(config, "model_type", &Family::model_type, {*model_type});
}

void refuse_quantized(const Config& config) {
  const std::optional<Config> quantization = config.section("quantization_config");
  if (!quantization) return;
  config.reject("quantization_config",
                fmt::format("({}) is not supported; use the unquantized model, with "
                            "--quantization int8 or mxfp6 to shrink it at load",
                            quantization->find<std::string>("quant_method").value_or("no method")));
}

std::optional<FloatType> declared_type(const Config& config) {
  std::optional<std::string> name = config.find<std::string>("dtype");
  if (!name) name = config.find<std::string>("torch_dtype");
  for (const FloatType type : {FloatType::f32, FloatType::f16, FloatType::bf16}) {
    if (name == name_of(weight_format_of(type))) return type;
  }
  return std::nullopt;
}

}  // namespace

ModelConfig read_model_config(const std::filesystem::path& folder, std::string_view overrides,
                              const ModelUse& /*use*/) {
  auto json = std::make_shared<Json>(read_config_json(folder));
  apply_overrides(*json, overrides);
  const Config config(json, (folder / "config.json").string());
  const Family& family = family_of(config);
  refuse_quantized(config);
  auto blueprint = std::make_shared<Blueprint>(decoder_blueprint(config, family.read(config)));
  return {blueprint->outline,    folder,          std::string(family.architecture),
          declared_type(config), std::move(json), std::move(blueprint)};
}

Checkpoint dummy_checkpoint(const ModelConfig& config, uint64_t seed) {
  return {config.stored_type.value_or(FloatType::bf16), seed};
}

LoadedModel load_model(const ModelConfig& config, Backend& backend, const LoadOptions& options) {
  Checkpoint checkpoint(config.folder);
  return load_model(config, checkpoint, backend, options);
}

LoadedModel load_model(const ModelConfig& config, Checkpoint& checkpoint, Backend& backend,
                       const LoadOptions& options) {
  WeightLoader loader(checkpoint, backend, options.quantization, options.narrow_to);
  std::unique_ptr<Model> model = config.blueprint->load(loader, options.limits);
  checkpoint.check_all_taken();
  backend.finish_loading();
  return {std::move(model), loader.main_format()};
}

}  // namespace tokenmill
