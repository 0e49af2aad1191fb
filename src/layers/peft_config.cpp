#include "layers/peft_config.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "checkpoint/config_file.h"
#include "checkpoint/name_pattern.h"
#include "checkpoint/weight_files.h"

namespace tokenmill {
namespace {

constexpr int kDefaultRankAndAlpha = 8;

// Keys that change what an adapter computes, with what they switch on.
constexpr std::pair<const char*, const char*> kUnsupported[] = {
    {"use_dora", "DoRA"},
    {"use_qalora", "QA-LoRA"},
    {"use_bdlora", "block-diagonal LoRA"},
    {"alora_invocation_tokens", "activated LoRA"},
    {"arrow_config", "Arrow routing"},
    {"kasa_config", "KaSA"},
    {"lora_bias", "a bias in the update"},
    {"modules_to_save", "replacing whole modules"},
    {"trainable_token_indices", "replacing tokens' embeddings"},
    {"layer_replication", "repeating layers"},
    {"target_parameters", "updating bare parameters, such as experts'"},
};

// The other initializations also change the base model's weights.
constexpr std::string_view kPlainInitializations[] = {"gaussian", "eva", "orthogonal", "mica"};

void refuse_unsupported(const Config& config) {
  const Json& json = config.json();
  if (config.find<std::string>("peft_type").value_or("LORA") != "LORA") {
    config.reject_value("peft_type", "LORA");
  }
  for (const auto& [key, feature] : kUnsupported) {
    const auto found = json.find(key);
    if (found == json.end() || found->empty() || *found == false) continue;
    config.reject(key, fmt::format("is set, but {} is not supported", feature));
  }
  if (config.find<std::string>("bias").value_or("none") != "none") {
    config.reject_value("bias", "none");
  }
  const Json start = json.value("init_lora_weights", Json());
  if (start.is_string() &&
      std::ranges::count(kPlainInitializations, start.get<std::string>()) == 0) {
    config.reject("init_lora_weights",
                  fmt::format("is {}, which is not supported: convert the adapter to plain LoRA",
                              dump_json(start)));
  }
}

// As in PEFT, a pattern must match the whole of a module's name, or all that follows a dot.
std::optional<NamePattern> matcher_for(const std::string& pattern) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '.';
  };
  if (std::ranges::all_of(pattern, is_plain)) {
    // Some adapters list every module, for which regexes would take seconds.
    return [ending = "." + pattern](const std::string& name) {
      return ("." + name).ends_with(ending);
    };
  }
  return compile_pattern("(.*\\.)?(" + pattern + ")$");
}

// T is the type that the values must have.
template <class T>
std::vector<PeftConfig::Override> read_overrides(const Config& config, const char* key) {
  std::vector<PeftConfig::Override> overrides;
  const std::optional<Config> section = config.section(key);
  if (!section) return overrides;
  for (const std::string& pattern : section->keys()) {
    const std::optional<NamePattern> matches = matcher_for(pattern);
    if (!matches) section->reject(pattern, "is not a regular expression that we can read");
    overrides.push_back({*matches, static_cast<double>(section->positive<T>(pattern))});
  }
  return overrides;
}

double value_for(const std::string& module, const std::vector<PeftConfig::Override>& overrides,
                 double fallback) {
  for (const PeftConfig::Override& entry : overrides) {
    if (entry.matches(module)) return entry.value;
  }
  return fallback;
}

}  // namespace

PeftConfig::PeftConfig(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "adapter_config.json";
  if (!is_listed(path)) {
    throw Error("{} is not an adapter folder: it has no adapter_config.json", folder.string());
  }
  const Config config = read_config_file(path);
  refuse_unsupported(config);
  rank_ = config.positive<int>("r", kDefaultRankAndAlpha);
  alpha_ = config.find<double>("lora_alpha").value_or(kDefaultRankAndAlpha);
  is_rank_stabilized_ = config.flag("use_rslora");
  ranks_ = read_overrides<int>(config, "rank_pattern");
  alphas_ = read_overrides<double>(config, "alpha_pattern");
}

int PeftConfig::rank_of(const std::string& module) const {
  return static_cast<int>(value_for(module, ranks_, rank_));
}

float PeftConfig::scale_of(const std::string& module) const {
  const double rank = rank_of(module);
  return static_cast<float>(value_for(module, alphas_, alpha_) /
                            (is_rank_stabilized_ ? std::sqrt(rank) : rank));
}

}  // namespace tokenmill
