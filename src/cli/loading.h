#pragma once

#include <memory>

#include "base/thread_pool.h"
#include "engine/engine.h"
#include "engine/options/options.h"
#include "frontend/generation_defaults.h"
#include "frontend/prompter.h"

namespace tokenmill {

struct EngineWithThreads {
  std::unique_ptr<ThreadPool> pool;
  std::unique_ptr<Engine> engine;
};

struct ModelParts {
  Prompter prompter;
  GenerationDefaults defaults;
  EngineWithThreads compute;
};

// Fetches and loads all that `options` name. Throws Error as soon as any part is found faulty,
// and may then leave a thread at work on the weights: end the process with leave().
ModelParts load_model_parts(const Options& options);

// Fetches the model and fills the packed-weight cache.
void pack_ahead_of_time(const Options& options);

}  // namespace tokenmill
