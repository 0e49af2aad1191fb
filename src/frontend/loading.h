#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>

#include "base/resources.h"
#include "base/thread_pool.h"
#include "engine/engine.h"
#include "engine/engine_loop.h"
#include "engine/options/options.h"
#include "frontend/generation_defaults.h"
#include "frontend/prompter.h"
#include "frontend/served_model.h"

namespace tokenmill {

struct EngineWithThreads {
  std::shared_ptr<ThreadPool> pool;
  std::unique_ptr<Engine> engine;
};

struct ModelParts {
  Prompter prompter;
  GenerationDefaults defaults;
  EngineWithThreads compute;
};

enum class LoadOrder {
  // The weights load beside the tokenizer. A failure may leave a thread at work on them, so the
  // process must then end without running destructors.
  together,
  in_turn,  // Slower by the tokenizer's time, and leaves nothing behind.
};

// For a process with several models. What is unset here, a model has to itself.
struct SharedResources {
  std::shared_ptr<ThreadPool> pool;
  std::optional<size_t> memory_limit;  // Takes the place of all that the process may use.
};

// Fetches and loads all that `options` name. Throws Error as soon as any part is found faulty.
ModelParts load_model_parts(const Options& options, LoadOrder order = LoadOrder::together,
                            const SharedResources& shared = {});

// A model that is loaded and takes requests.
class RunningModel {
 public:
  // Throws as load_model_parts does. `on_failure` runs if the engine dies.
  RunningModel(const Options& options, const std::function<void()>& on_failure)
      : RunningModel(options, load_model_parts(options), on_failure) {}
  RunningModel(const Options& options, ModelParts parts, const std::function<void()>& on_failure);

  ServedModel& served() { return served_; }

 private:
  ModelParts parts_;
  EngineLoop loop_;
  ServedModel served_;
};

// The compute threads that the options ask for.
ThreadChoice threads_for(const Options& options);

// Fetches the model's settings but no weights, and returns their folder.
std::filesystem::path fetch_config(const SourceOptions& options);

// Fetches the model and fills the packed-weight cache.
void pack_ahead_of_time(const Options& options);

}  // namespace tokenmill
