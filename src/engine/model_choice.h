#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "engine/options/options.h"
#include "models/registry.h"

// What the options make of a model's config. Nothing here reads weights, so a model can be refused
// before they are downloaded. Everything throws Error.
namespace tokenmill {

struct ModelChoice {
  ModelConfig target;
  std::optional<ModelConfig> draft;  // For speculation with a draft model.
};

// `processor_overrides` is a JSON object: see ModelUse.
ModelConfig describe_model(const EngineOptions& options, const std::filesystem::path& folder,
                           const std::string& processor_overrides = "{}");
ModelConfig describe_draft(const EngineOptions& options, const ModelConfig& target,
                           const std::filesystem::path& folder);
// Both, with options.speculation.model as the folder of any draft model.
ModelChoice describe_models(const EngineOptions& options, const std::filesystem::path& folder);

// The longest sequence to serve, memory allowing, and the rows of a step.
StepLimits choose_limits(const EngineOptions& options, const ModelConfig& model);

}  // namespace tokenmill
