#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "checkpoint/config.h"
#include "models/model.h"
#include "models/outline.h"

namespace tokenmill {

class WeightLoader;

// What a family reads to describe a model. The weights may not have been fetched yet.
struct ModelFiles {
  std::filesystem::path folder;
  Config config;                            // config.json, after overrides.
  std::string architecture;                 // The name that the registry matched.
  std::optional<ModelTask> task;            // What the user asked for, if anything.
  Config processor_overrides;               // For the image processor's settings.
  std::optional<std::string> pooling_type;  // As the user spelled it.
};

// A model that we can run, and the way to load it.
struct Blueprint {
  ModelOutline outline;
  // Takes every tensor that the model needs, and discards those that it knows and does not need.
  std::function<std::unique_ptr<Model>(WeightLoader&, const StepLimits&)> load;
  // For ranks other than 0, which need no tower and no pooling head. Null if the model cannot be
  // split.
  std::function<std::unique_ptr<Model>(WeightLoader&, const StepLimits&)> load_follower;
};

}  // namespace tokenmill
