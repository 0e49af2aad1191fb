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

Config view_of(const ModelConfig& model) {
  return {model.json, (model.folder / "config.json").string()};
}

}  // namespace

ModelConfig read_model_config(const std::filesystem::path& folder, std::string_view overrides) {
  Json json = read_config_json(folder);
  apply_overrides(json, overrides);
  ModelConfig model{.folder = folder, .json = std::make_shared<const Json>(std::move(json))};

  const Config config = view_of(model);
  const Family& family = family_of(config);
  refuse_quantized(config);
  const DecoderShape shape = family.read(config);
  model.architecture = family.architecture;
  model.vocab_size = shape.vocab_size;
  model.max_length = derive_max_length(config, shape);
  model.sliding_window = shape.sliding_window;
  model.stored_type = declared_type(config);
  return model;
}

LoadedModel load_model(const ModelConfig& config, Backend& backend, const LoadOptions& options) {
  const Config view = view_of(config);
  Checkpoint checkpoint(config.folder);
  WeightLoader loader(checkpoint, backend, options.quantization, options.narrow_to);
  std::unique_ptr<Model> model = load_decoder(family_of(view).read(view), loader, options.limits);
  checkpoint.check_all_taken();
  backend.finish_loading();
  return {std::move(model), loader.main_format()};
}

}  // namespace tokenmill
