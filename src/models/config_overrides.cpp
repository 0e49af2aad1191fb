#include "models/config_overrides.h"

#include <array>

#include "base/error.h"
#include "base/json.h"

namespace tokenmill {
namespace {

// Two spellings of one setting. The second takes precedence.
constexpr std::array kScalingKeys = {"rope_parameters", "rope_scaling"};

void move_theta(Json& section, Json& config, const char* key) {
  if (!section.contains("rope_theta")) return;
  Json theta = std::move(section["rope_theta"]);
  section.erase("rope_theta");
  if (!theta.is_null()) config[key] = std::move(theta);
}

// At the top level, theta can be replaced alone, and outlives a replaced scaling.
void lift_theta(Json& config) {
  for (const char* key : kScalingKeys) {
    if (!config.contains(key)) continue;
    Json scaling = config[key];  // A copy, as `config` may grow.
    move_theta(scaling, config, "rope_theta");
    if (scaling.contains("full_attention"))
      move_theta(scaling["full_attention"], config, "rope_theta");
    if (scaling.contains("sliding_attention")) {
      move_theta(scaling["sliding_attention"], config, "rope_local_base_freq");
    }
    config[key] = std::move(scaling);
  }
}

// --rope-scaling and --rope-theta mean the language model's.
Json rotary_changes(const Json& changes) {
  Json picked = Json::object();
  for (const char* key : {"rope_theta", "rope_scaling", "rope_parameters"}) {
    if (changes.contains(key)) picked[key] = changes[key];
  }
  return picked;
}

void apply_changes(Json& config, const Json& changes) {
  lift_theta(config);
  if (std::ranges::any_of(kScalingKeys, [&](const char* key) { return changes.contains(key); })) {
    for (const char* key : kScalingKeys) config.erase(key);
  }
  if (config.contains("text_config") && config["text_config"].is_object()) {
    apply_changes(config["text_config"], rotary_changes(changes));
  }
  for (const auto& [key, value] : changes.items()) {
    const bool is_part = key == "text_config" || key == "vision_config";
    if (is_part && value.is_object() && config[key].is_object()) {
      apply_changes(config[key], value);
    } else {
      config[key] = value;
    }
  }
}

}  // namespace

Json parse_overrides(std::string_view text, std::string_view flag) {
  try {
    Json overrides = parse_json(text);
    if (!overrides.is_object()) throw Error("expected a JSON object");
    return overrides;
  } catch (const Error& error) {
    throw Error("{}: {}", flag, error.what());
  }
}

void apply_overrides(Json& config, std::string_view overrides) {
  apply_changes(config, parse_overrides(overrides, "--hf-overrides"));
}

}  // namespace tokenmill
