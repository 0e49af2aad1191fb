#include "frontend/loading.h"

#include <future>
#include <thread>
#include <utility>

#include "base/resources.h"
#include "engine/engine_factory.h"
#include "frontend/download.h"

namespace tokenmill {
namespace {

// Unlike that of std::async, this future does not wait for its thread when it is destroyed.
template <class Task>
auto start_detached(Task task) {
  std::packaged_task<decltype(task())()> packaged(std::move(task));
  auto result = packaged.get_future();
  std::thread(std::move(packaged)).detach();
  return result;
}

}  // namespace

ThreadChoice threads_for(const Options& options) {
  const EngineOptions& engine = options.engine;
  return choose_threads(read_cpu_limits(options.process.system_root), engine.threads,
                        engine.threads_bind, engine.omp_num_threads);
}

std::filesystem::path fetch_config(const SourceOptions& options) {
  return open_source(options, options.model, options.revision).fetch_config();
}

void pack_ahead_of_time(const Options& options) {
  const ThreadChoice threads = threads_for(options);
  Download download(options);
  download.fetch_tokenizer();  // So that the server can then start offline.
  ThreadPool pool(threads.threads, threads.cpus);
  fill_weight_cache(options.engine, download.fetch_weights(), pool);
}

ModelParts load_model_parts(const Options& options, LoadOrder order,
                            const SharedResources& shared) {
  const ThreadChoice threads = threads_for(options);
  Download download(options);
  GenerationDefaults defaults = read_generation_defaults(options.frontend, download.folder());
  const std::filesystem::path tokenizer_folder = download.fetch_tokenizer();

  auto make_compute = [engine = options.engine, root = options.process.system_root, threads, shared,
                       rest = std::move(download)]() mutable {
    const ModelChoice& models = rest.fetch_weights();
    EngineWithThreads made{shared.pool};
    if (!made.pool) made.pool = std::make_shared<ThreadPool>(threads.threads, threads.cpus);
    const size_t memory_limit = shared.memory_limit ? *shared.memory_limit : usable_memory(root);
    made.engine = make_engine(engine, models, *made.pool, memory_limit);
    return made;
  };
  auto compute = order == LoadOrder::together
                     ? start_detached(std::move(make_compute))
                     : std::async(std::launch::deferred, std::move(make_compute));
  Prompter prompter(options.frontend, tokenizer_folder);
  return {std::move(prompter), std::move(defaults), compute.get()};
}

RunningModel::RunningModel(const Options& options, ModelParts parts,
                           const std::function<void()>& on_failure)
    : parts_(std::move(parts)),
      loop_(*parts_.compute.engine, *parts_.compute.pool,
            {.max_queued_requests = options.engine.max_num_queued_reqs,
             .stall_timeout =
                 std::chrono::ceil<std::chrono::milliseconds>(options.engine.stall_timeout),
             .on_failure = [on_failure](const std::string&) { on_failure(); }}),
      served_(options, std::move(parts_.prompter), std::move(parts_.defaults), loop_) {}

}  // namespace tokenmill
