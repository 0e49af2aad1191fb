#include "frontend/loading.h"

#include <future>
#include <thread>
#include <utility>

#include "base/resources.h"
#include "engine/engine_factory.h"
#include "engine/ranks/follower.h"
#include "engine/ranks/launch.h"
#include "engine/ranks/layout_choice.h"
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

// Refuses an impossible split before the weights are fetched.
Download start_download(const Options& options) {
  const parallel::Layout layout = choose_layout(options.parallel);
  Download download(options);
  check_split(download.config(), layout.shard_of(0));
  return download;
}

size_t memory_for(const Options& options, const SharedResources& shared) {
  return shared.memory_limit ? *shared.memory_limit : usable_memory(options.process.system_root);
}

EngineWithThreads start_alone(const Options& options, const ModelChoice& models,
                              const ThreadChoice& threads, const SharedResources& shared) {
  EngineWithThreads made{shared.pool};
  if (!made.pool) made.pool = std::make_shared<ThreadPool>(threads.threads, threads.cpus);
  made.engine = make_engine(options.engine, models, *made.pool, memory_for(options, shared));
  return made;
}

EngineWithThreads start_as_rank_0(const Options& options, const ModelChoice& models,
                                  const SharedResources& shared) {
  const std::shared_ptr<parallel::Group> group =
      form_group(options, models.target, memory_for(options, shared));
  const ThreadChoice& threads = group->seat().threads;
  EngineWithThreads made{std::make_shared<ThreadPool>(threads.threads, threads.cpus)};
  made.engine = make_engine(options.engine, models, *made.pool, group);
  return made;
}

}  // namespace

ThreadChoice threads_for(const Options& options) {
  const EngineOptions& engine = options.engine;
  return choose_threads(read_cpu_limits(options.process.system_root), engine.threads,
                        engine.threads_bind, engine.omp_num_threads);
}

void pack_ahead_of_time(const Options& options) {
  const ThreadChoice threads = threads_for(options);
  Download download = start_download(options);
  download.fetch_tokenizer();  // So that the server can then start offline.
  ThreadPool pool(threads.threads, threads.cpus);
  const ModelChoice& models = download.fetch_weights();
  const parallel::Layout layout = choose_layout(options.parallel);
  const Range ranks = layout.ranks_of(options.parallel.host_index);
  for (int rank = ranks.first; rank < ranks.end(); ++rank) {
    fill_weight_cache(options.engine, models, pool, layout.shard_of(rank));
  }
}

void follow_host_0(const Options& options, const parallel::EndListener& on_end) {
  Options own = options;
  own.engine.speculation = {};  // Only rank 0 runs a draft model.
  Download download = start_download(own);
  const ModelConfig& model = download.fetch_weights().target;
  follow(*form_group(own, model, memory_for(own, {}), on_end), own.engine, model);
}

ModelParts load_model_parts(const Options& options, LoadOrder order,
                            const SharedResources& shared) {
  if (options.parallel.host_index > 0) {
    follow_host_0(options);
    throw HostDismissed();
  }
  const bool is_split = options.parallel.ranks() > 1;
  const ThreadChoice threads = is_split ? ThreadChoice() : threads_for(options);
  Download download = start_download(options);
  GenerationDefaults defaults = read_generation_defaults(options.frontend, download.folder());
  const std::filesystem::path tokenizer_folder = download.fetch_tokenizer();

  auto make_compute = [options, is_split, threads, shared, rest = std::move(download)]() mutable {
    const ModelChoice& models = rest.fetch_weights();
    return is_split ? start_as_rank_0(options, models, shared)
                    : start_alone(options, models, threads, shared);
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
