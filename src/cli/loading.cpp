#include "cli/loading.h"

#include <future>
#include <optional>
#include <thread>
#include <utility>

#include "base/resources.h"
#include "checkpoint/hub/model_source.h"
#include "engine/engine_factory.h"
#include "models/registry.h"

namespace tokenmill {
namespace {

ModelSource open_source(const SourceOptions& options, const std::string& name,
                        const std::string& revision) {
  return ModelSource(
      name,
      {.revision = revision, .download_dir = options.download_dir, .token = options.hf_token});
}

std::filesystem::path fetch_tokenizer(const SourceOptions& options, ModelSource& model) {
  const std::string& name = options.tokenizer.empty() ? options.model : options.tokenizer;
  if (name == options.model && options.tokenizer_revision.empty()) return model.fetch_tokenizer();
  return open_source(options, name, options.tokenizer_revision).fetch_tokenizer();
}

// Refuses a model that cannot be served before its weights are downloaded.
void check_config(const EngineOptions& options, const std::filesystem::path& folder) {
  const ModelConfig config = read_model_config(folder, options.hf_overrides);
  if (options.max_model_len > 0) {
    choose_max_length(config, options.max_model_len, options.allow_long_max_model_len);
  }
}

// Likewise for the draft model, if there is one.
std::optional<ModelSource> open_draft(const Options& options, const std::filesystem::path& folder) {
  const EngineOptions::Speculation& speculation = options.engine.speculation;
  if (speculation.method != EngineOptions::Speculation::Method::draft_model) return std::nullopt;
  ModelSource source = open_source(options.source, speculation.model, speculation.revision);
  check_draft_model(options.engine, folder, source.fetch_config());
  return source;
}

// The engine takes the draft model by its folder.
EngineOptions fetch_draft(EngineOptions options, std::optional<ModelSource>& draft) {
  if (draft) options.speculation.model = draft->fetch_weights();
  return options;
}

ThreadChoice threads_for(const Options& options) {
  const EngineOptions& engine = options.engine;
  return choose_threads(read_cpu_limits(options.process.system_root), engine.threads,
                        engine.threads_bind, engine.omp_num_threads);
}

// Unlike that of std::async, this future does not wait for its thread when it is destroyed.
template <class Task>
auto start_detached(Task task) {
  std::packaged_task<decltype(task())()> packaged(std::move(task));
  auto result = packaged.get_future();
  std::thread(std::move(packaged)).detach();
  return result;
}

}  // namespace

void pack_ahead_of_time(const Options& options) {
  const ThreadChoice threads = threads_for(options);
  ModelSource source = open_source(options.source, options.source.model, options.source.revision);
  const std::filesystem::path folder = source.fetch_config();
  check_config(options.engine, folder);
  std::optional<ModelSource> draft = open_draft(options, folder);
  fetch_tokenizer(options.source, source);  // So that the server can then start offline.
  ThreadPool pool(threads.threads, threads.cpus);
  fill_weight_cache(fetch_draft(options.engine, draft), source.fetch_weights(), pool);
}

ModelParts load_model_parts(const Options& options) {
  const EngineOptions& engine = options.engine;
  const std::string& root = options.process.system_root;
  const ThreadChoice threads = threads_for(options);

  ModelSource source = open_source(options.source, options.source.model, options.source.revision);
  const std::filesystem::path folder = source.fetch_config();
  check_config(engine, folder);
  std::optional<ModelSource> draft = open_draft(options, folder);
  GenerationDefaults defaults = read_generation_defaults(options.frontend, folder);
  const std::filesystem::path tokenizer_folder = fetch_tokenizer(options.source, source);

  auto compute = start_detached([engine, root, threads, source = std::move(source),
                                 draft = std::move(draft)]() mutable {
    const std::filesystem::path weights = source.fetch_weights();
    EngineWithThreads made{std::make_unique<ThreadPool>(threads.threads, threads.cpus)};
    made.engine = make_engine(fetch_draft(engine, draft), weights, *made.pool, usable_memory(root));
    return made;
  });
  Prompter prompter(options.frontend, tokenizer_folder);
  return {std::move(prompter), std::move(defaults), compute.get()};
}

}  // namespace tokenmill
