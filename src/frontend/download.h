#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "checkpoint/hub/model_source.h"
#include "engine/model_choice.h"
#include "engine/options/options.h"

// Fetches the files that the options name. Everything here throws Error.
namespace tokenmill {

// A model, and any draft model, that have passed every check that needs no weights.
class Download {
 public:
  explicit Download(const Options& options);

  const ModelConfig& config() const { return models_.target; }
  const std::filesystem::path& folder() const { return models_.target.folder; }

  std::filesystem::path fetch_tokenizer();
  const ModelChoice& fetch_weights();

 private:
  SourceOptions options_;
  bool needs_weights_;
  ModelSource source_;
  std::optional<ModelSource> draft_;
  ModelChoice models_;
};

// `name` is a folder or a Hub name.
ModelSource open_source(const SourceOptions& options, const std::string& name,
                        const std::string& revision);

}  // namespace tokenmill
