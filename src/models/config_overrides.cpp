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

Json parse_overrides(std::string_view text) {
  try {
    Json overrides = parse_json(text);
    if (!overrides.is_object()) throw Error("expected a JSON object");
    return overrides;
  } catch (const Error& error) {
    throw Error("--hf-overrides: {}", error.what());
  }
}

}  // namespace

void apply_overrides(Json& config, std::string_view overrides) {
  const Json changes = parse_overrides(overrides);
  lift_theta(config);
  if (std::ranges::any_of(kScalingKeys, [&](const char* key) { return changes.contains(key); })) {
    for (const char* key : kScalingKeys) config.erase(key);
  }
  config.update(changes);
}

}  // namespace tokenmill
