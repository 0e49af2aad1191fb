#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "backend/backend.h"
#include "base/json_fwd.h"
#include "models/model.h"
#include "models/outline.h"

namespace tokenmill {

class Checkpoint;
struct Blueprint;
struct SavedFormat;

// What config.json says about a model that we can run.
struct ModelConfig : ModelOutline {
  std::filesystem::path folder;
  std::string architecture;
  std::optional<FloatType> stored_type;             // As declared. Each tensor states its own.
  std::shared_ptr<const Json> json;                 // The whole file, after overrides.
  std::shared_ptr<const Blueprint> blueprint;       // For load_model.
  std::shared_ptr<const SavedFormat> saved_format;  // Null for plain floats.
};

struct ModelUse {
  std::optional<ModelTask> task;            // Without one, the model's files decide.
  std::string processor_overrides = "{}";   // Replaces keys of the image processor's settings.
  std::optional<std::string> pooling_type;  // From --pooler-config.
  bool reads_weights = true;  // If not, a format that we cannot read counts as plain floats.
};

// Reads no weights. Each key of the JSON object `overrides` replaces the file's. Throws Error,
// naming the cause, if the model is one that we cannot run.
ModelConfig read_model_config(const std::filesystem::path& folder,
                              std::string_view overrides = "{}", const ModelUse& use = {});

// The length to serve for --max-model-len. More than the trained length is an Error unless
// `allow_untrained` (VLLM_ALLOW_LONG_MAX_MODEL_LEN), and more than a table of positions always is.
int choose_max_length(const ModelConfig& config, std::optional<int> requested,
                      bool allow_untrained);

struct LoadOptions {
  std::optional<WeightFormat> quantization;  // At load: int8, mxfp6 or int4.
  std::optional<FloatType> narrow_to;        // For float32 tensors. Others keep their type.
  StepLimits limits;
  Shard shard;
};

// Throws Error, with the reason, if the model cannot be split in the way of `shard`.
void check_split(const ModelConfig& config, const Shard& shard);

struct LoadedModel {
  std::unique_ptr<Model> model;  // Must not outlive its back end.
  WeightFormat weight_format;    // The quantization, or else the format of most float weights.
  std::string format_name;       // The same, or the saved format if the weights stay in that.
};

// The weights in the model's folder. Throws Error.
Checkpoint open_checkpoint(const ModelConfig& config);
// Random weights of the type and format that the config declares.
Checkpoint dummy_checkpoint(const ModelConfig& config, uint64_t seed);

// Throws Error, naming the tensor, if one is missing, left over or misshapen.
LoadedModel load_model(const ModelConfig& config, Checkpoint& checkpoint, Backend& backend,
                       const LoadOptions& options);
// The same, from the model's folder.
LoadedModel load_model(const ModelConfig& config, Backend& backend, const LoadOptions& options);

}  // namespace tokenmill
