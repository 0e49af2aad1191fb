#pragma once

#include <exception>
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
#include "parallel/ending.h"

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

// What load_model_parts throws on a host other than 0, once host 0 has stopped in good order.
class HostDismissed : public std::exception {};

// Fetches and loads all that `options` name, and starts any other ranks, which have threads of
// their own. Throws Error as soon as any part is found faulty. A host other than 0 gets no parts:
// it runs its ranks here, until the group ends.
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
  // For a process that leaves without destroying this.
  void dismiss_ranks() { parts_.compute.engine->dismiss_workers(); }

 private:
  ModelParts parts_;
  EngineLoop loop_;
  ServedModel served_;
};

// Runs the ranks of a host other than 0. Returns when host 0 has stopped, and throws Error if any
// rank fails. `on_end` hears of either at once, on any thread.
void follow_host_0(const Options& options, const parallel::EndListener& on_end = {});

// The compute threads that the options ask for.
ThreadChoice threads_for(const Options& options);

// Fetches the model and fills the packed-weight cache, for each of this host's ranks.
void pack_ahead_of_time(const Options& options);

}  // namespace tokenmill
