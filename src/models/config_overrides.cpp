#include "models/config_overrides.h"

#include <array>

#include "base/error.h"
#include "base/json.h"

namespace tokenmill {
namespace {

// Two spellings of one setting. The second takes precedence.
constexpr std::array kScalingKeys = {"rope_parameters", "rope_scaling"};

// At the top level, theta can be replaced alone, and outlives a replaced scaling.
void lift_theta(Json& config) {
  for (const char* key : kScalingKeys) {
    const auto scaling = config.find(key);
    if (scaling == config.end() || !scaling->contains("rope_theta")) continue;
    Json theta = std::move(scaling->at("rope_theta"));
    scaling->erase("rope_theta");
    if (!theta.is_null()) config["rope_theta"] = std::move(theta);
  }
}

void apply_changes(Json& config, const Json& changes) {
  lift_theta(config);
  if (std::ranges::any_of(kScalingKeys, [&](const char* key) { return changes.contains(key); })) {
    for (const char* key : kScalingKeys) config.erase(key);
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
