#include "models/pooling/sentence_transformers.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/error.h"
#include "base/json.h"
#include "checkpoint/config_file.h"

namespace tokenmill {
namespace {

namespace fs = std::filesystem;

struct ModeName {
  PoolingMode mode;
  std::string_view name;
  std::string_view older_flag;
};

// In the order in which the older flags lay their results end to end.
constexpr std::array<ModeName, 6> kModes = {{
    {PoolingMode::first, "cls", "pooling_mode_cls_token"},
    {PoolingMode::max, "max", "pooling_mode_max_tokens"},
    {PoolingMode::mean, "mean", "pooling_mode_mean_tokens"},
    {PoolingMode::mean_sqrt_length, "mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
    {PoolingMode::weighted_mean, "weightedmean", "pooling_mode_weightedmean_tokens"},
    {PoolingMode::last, "lasttoken", "pooling_mode_lasttoken"},
}};

Config config_of(Json object, const fs::path& path) {
  if (!object.is_object())
    throw Error("{} holds {} where an object belongs", path.string(), object.type_name());
  return {std::make_shared<const Json>(std::move(object)), path.string()};
}

// Classes move between Python modules from version to version.
std::string class_name(const std::string& path) { return path.substr(path.rfind('.') + 1); }

std::vector<PoolingMode> read_modes(const Config& config) {
  std::vector<PoolingMode> modes;
  if (const auto names = config.find<std::vector<std::string>>("pooling_mode")) {
    for (const std::string& name : *names) {
      const auto* known = std::ranges::find(kModes, name, &ModeName::name);
      if (known == kModes.end()) config.reject("pooling_mode", name + " is not supported");
      modes.push_back(known->mode);
    }
  } else {
    for (const ModeName& known : kModes) {
      if (config.flag(known.older_flag)) modes.push_back(known.mode);
    }
  }
  if (modes.empty()) config.reject("pooling_mode", "is missing");
  return modes;
}

Activation read_dense_activation(const Config& config) {
  constexpr std::string_view kKey = "activation_function";
  const std::string name = class_name(config.find<std::string>(kKey).value_or("Tanh"));
  if (name == "Identity") return Activation::none;
  if (name == "Tanh") return Activation::tanh;
  if (name == "ReLU") return Activation::relu;
  if (name == "GELU") return Activation::gelu;
  config.reject_value(kKey, "Identity, Tanh, ReLU or GELU");
}

DenseModule read_dense(const fs::path& folder) {
  const Config config = read_config_file(folder / "config.json");
  if (config.flag("use_residual")) config.reject("use_residual", "is not supported");
  return {.folder = folder,
          .inputs = config.positive<int>("in_features"),
          .outputs = config.positive<int>("out_features"),
          .bias = config.find<bool>("bias").value_or(true),
          .activation = read_dense_activation(config)};
}

Config read_optional_config(const fs::path& path) {
  return find_config_file(path).value_or(config_of(Json::object(), path));
}

void read_text_settings(const fs::path& folder, PoolingRecipe& recipe) {
  const Config settings = read_optional_config(folder / "sentence_bert_config.json");
  recipe.rules.lowercases = settings.flag("do_lower_case");
  // Newer versions keep the length with the tokenizer, where 1e30 means that there is none.
  constexpr int kUnlimited = std::numeric_limits<int>::max();
  const double tokenizer_length = read_optional_config(folder / "tokenizer_config.json")
                                      .positive<double>("model_max_length", kUnlimited);
  recipe.max_length = settings.positive<int>(
      "max_seq_length", static_cast<int>(std::min<double>(tokenizer_length, kUnlimited)));
}

void add_module(const fs::path& folder, const Config& module, PoolingRecipe& recipe) {
  const std::string type = module.find<std::string>("type").value_or("");
  const std::string kind = type.starts_with("sentence_transformers.") ? class_name(type) : "";
  const std::string path = module.find<std::string>("path").value_or("");
  if (path.find('/') != std::string::npos || path == "..") {
    module.reject_value("path", "the name of a folder beside this file");
  }
  const bool pooled = !recipe.modes.empty();
  if (kind == "Transformer" && path.empty() && !pooled) {
    read_text_settings(folder, recipe);
  } else if (kind == "Pooling" && !pooled) {
    recipe.modes = read_modes(read_config_file(folder / path / "config.json"));
  } else if (kind == "Dense" && pooled && !recipe.rules.normalizes) {
    recipe.dense.push_back(read_dense(folder / path));
  } else if (kind == "Normalize" && pooled) {
    recipe.rules.normalizes = true;
  } else if (kind != "Dropout") {
    module.reject("type", fmt::format("{} is not supported here: the modules must be this folder's "
                                      "Transformer, Pooling, any Dense, and perhaps Normalize",
                                      type));
  }
}

}  // namespace

bool has_sentence_transformers_files(const fs::path& folder) {
  return fs::exists(folder / "modules.json");
}

PoolingRecipe read_sentence_transformers(const fs::path& folder) {
  const fs::path path = folder / "modules.json";
  const Json modules = read_json_file(path);
  if (!modules.is_array()) throw Error("{} must hold a JSON list", path.string());
  PoolingRecipe recipe;
  for (const Json& module : modules) add_module(folder, config_of(module, path), recipe);
  return recipe;
}

}  // namespace tokenmill
