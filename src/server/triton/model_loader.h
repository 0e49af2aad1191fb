#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/options/settings.h"
#include "server/responses/store.h"
#include "server/triton/folders.h"
#include "server/triton/loaded_model.h"
#include "server/triton/memory_budget.h"

namespace tokenmill::triton {

struct LoaderSettings {
  Options options;             // Of the whole server.
  options::Settings defaults;  // For what a model.json leaves out.
  std::string config_name;     // Prefers configs/NAME.pbtxt to config.pbtxt.
  std::string tokenizer;       // Whose chat template is the default.
  std::string lora_separator;
  std::optional<int> default_max_tokens;
  std::optional<int> max_threads;
  bool models_may_change = false;

  std::function<ModelSize(const Options&)> measure;  // Fetches no weights. May throw Error.
  std::function<void()> on_engine_failure;
};

// What a model's folder asks for.
struct ModelPlan {
  struct Version {
    ModelName name;
    std::filesystem::path folder;
    options::Resolved arguments;
    std::optional<MemoryNeed> need;  // Measured when it first matters.
  };

  FolderConfig config;
  std::vector<Version> versions;  // Ascending.
};

// Loads models onto one thread pool and into one memory budget. It belongs to one thread at a time,
// and throws Error.
class ModelLoader {
 public:
  explicit ModelLoader(LoaderSettings settings);

  // Reads the model's small files. `config` is JSON that stands in for its config.pbtxt.
  ModelPlan plan(const ModelFolders::value_type& model,
                 const std::optional<std::string>& config = {}) const;

  // Whether it could load beside all that is in memory.
  bool fits(ModelPlan& plan);

  // All of its versions, or none. It leaves memory for `others`, and counts on getting
  // back what the leaving models have, and `returning_bytes` from a model that it replaces.
  std::vector<std::unique_ptr<LoadedModel>> load(ModelPlan& plan,
                                                 const std::vector<ModelPlan*>& others,
                                                 size_t returning_bytes);

  void mark_as_leaving(const LoadedModel& model);
  // Of a leaving model, from any thread. Aborts any request that is left, and returns its memory to
  // the system.
  void unload(std::unique_ptr<LoadedModel> model);

 private:
  const MemoryNeed& need_of(ModelPlan::Version& version) const;
  std::unique_ptr<LoadedModel> start(const ModelPlan::Version& version, const FolderConfig& config,
                                     const MemoryGrant& grant);

  LoaderSettings settings_;
  std::shared_ptr<ThreadPool> pool_;
  std::shared_ptr<responses::Store> store_;
  size_t usable_bytes_;
  size_t taken_bytes_ = 0;  // By the models that stay.
  std::atomic<size_t> leaving_bytes_ = 0;
};

}  // namespace tokenmill::triton
