#include "server/triton/model_loader.h"

#include <fmt/format.h>
#include <malloc.h>

#include <algorithm>
#include <utility>

#include "base/json.h"
#include "base/log.h"
#include "engine/kv_budget.h"
#include "frontend/download.h"
#include "server/routes.h"
#include "server/triton/engine_arguments.h"
#include "text/tokenizer_config.h"

namespace tokenmill::triton {
namespace {

namespace fs = std::filesystem;

std::shared_ptr<ThreadPool> make_pool(const LoaderSettings& settings) {
  const ThreadChoice choice = threads_for(settings.options);
  const int threads = std::min(choice.threads, settings.max_threads.value_or(choice.threads));
  return std::make_shared<ThreadPool>(threads, choice.cpus);
}

// As in Triton, --tokenizer gives only the template. Each model still tokenizes for itself.
void default_to_template_of(const std::string& tokenizer, const SourceOptions& source,
                            options::Settings& defaults) {
  if (tokenizer.empty() || defaults.get("--chat-template")) return;
  try {
    const auto templates =
        read_chat_templates(open_source(source, tokenizer, "").fetch_tokenizer());
    if (!templates.contains("default")) return log::warning("--tokenizer has no chat template");
    defaults.set(defaults.find("--chat-template"), templates.at("default"));
  } catch (const Error& error) {
    throw Error("--tokenizer {}: {}", tokenizer, error.what());
  }
}

void name_as_folder(FrontendOptions& frontend, const std::string& source, const std::string& name) {
  std::vector<std::string>& names = frontend.served_model_names;
  std::erase_if(names, [&](const std::string& other) { return other == source || other == name; });
  names.insert(names.begin(), name);
}

}  // namespace

ModelLoader::ModelLoader(LoaderSettings settings)
    : settings_(std::move(settings)),
      pool_(make_pool(settings_)),
      store_(std::make_shared<responses::Store>(settings_.options.server.responses_store_bytes)),
      usable_bytes_(usable_memory(settings_.options.process.system_root)) {
  default_to_template_of(settings_.tokenizer, settings_.options.source, settings_.defaults);
}

ModelPlan ModelLoader::plan(const ModelFolders::value_type& model,
                            const std::optional<std::string>& config) const {
  const auto& [name, folders] = model;
  const fs::path& folder = folders.front();
  if (folders.size() > 1) {
    throw Error("{} and {} have the same name", folder.string(), folders[1].string());
  }
  const fs::path chosen = folder / "configs" / (settings_.config_name + ".pbtxt");
  const std::vector<int64_t> present = list_versions(folder);
  ModelPlan plan{
      config ? read_config_json(*config, name, present)
             : read_config(fs::exists(chosen) ? chosen : folder / "config.pbtxt", name, present)};
  for (const int64_t number : plan.config.versions) {
    const std::string version = std::to_string(number);
    options::Resolved arguments = read_engine_arguments(folder / version, settings_.defaults);
    name_as_folder(arguments.options.frontend, arguments.options.source.model, name);
    plan.versions.push_back({{name, version}, folder / version, std::move(arguments)});
  }
  return plan;
}

const MemoryNeed& ModelLoader::need_of(ModelPlan::Version& version) const {
  if (version.need) return *version.need;
  const Options& options = version.arguments.options;
  ModelSize size;
  try {
    size = settings_.measure(options);
  } catch (const Error& error) {
    // Its own load will say so.
    log::debug("Cannot measure the model '{}': {}", version.name.name, error.what());
  }
  return version.need.emplace(memory_need(size, options.engine));
}

bool ModelLoader::fits(ModelPlan& plan) {
  MemoryNeed all;
  for (ModelPlan::Version& version : plan.versions) all.least += need_of(version).least;
  return share_memory(usable_bytes_, taken_bytes_ + leaving_bytes_, all, {}, false).has_value();
}

std::vector<std::unique_ptr<LoadedModel>> ModelLoader::load(ModelPlan& plan,
                                                            const std::vector<ModelPlan*>& others,
                                                            size_t returning_bytes) {
  std::vector<MemoryNeed> later;
  for (ModelPlan* other : others) {
    for (ModelPlan::Version& version : other->versions) later.push_back(need_of(version));
  }
  const size_t first_own = later.size();
  for (ModelPlan::Version& version : plan.versions) later.push_back(need_of(version));

  std::vector<std::unique_ptr<LoadedModel>> loaded;
  try {
    for (const ModelPlan::Version& version : plan.versions) {
      later.erase(later.begin() + static_cast<ptrdiff_t>(first_own));
      const size_t taken = taken_bytes_ - returning_bytes;
      const auto grant =
          share_memory(usable_bytes_, taken, *version.need, later, settings_.models_may_change);
      if (!grant && taken > 0) {
        throw Error(
            "it needs {} of memory, but the other models have been given {} of the {} that this "
            "process may use. Unload one, or set a lower gpu_memory_utilization in its model.json",
            describe_bytes(version.need->least), describe_bytes(taken),
            describe_bytes(usable_bytes_));
      }
      // Alone, it tries as `serve` would, which knows best what to advise.
      const MemoryGrant everything{usable_bytes_, usable_bytes_};
      loaded.push_back(start(version, plan.config, grant.value_or(everything)));
    }
  } catch (...) {
    for (auto& model : loaded) {
      mark_as_leaving(*model);
      unload(std::move(model));
    }
    malloc_trim(0);
    throw;
  }
  return loaded;
}

std::unique_ptr<LoadedModel> ModelLoader::start(const ModelPlan::Version& version,
                                                const FolderConfig& config,
                                                const MemoryGrant& grant) {
  Options options = version.arguments.options;
  const ModelName& name = version.name;
  int threads = pool_->size();
  if (const int ranks = options.parallel.ranks(); ranks > 1) {
    // Ranks have threads of their own, which the cap still bounds.
    if (settings_.max_threads) options.engine.threads = std::max(threads / ranks, 1);
    threads = options.engine.threads ? *options.engine.threads * ranks : std::max(threads, ranks);
  }
  log::info("Loading '{}' version {} from {}. It runs on the CPU, with {} thread{} and up to {}",
            name.name, name.version, options.source.model, threads, threads == 1 ? "" : "s",
            describe_bytes(grant.bytes));
  for (const std::string& note : config.notes) log::info("{}", note);
  for (const std::string& note : version.arguments.notes) log::info("{}", note);

  const std::string& separator = settings_.lora_separator;
  std::unique_ptr<LoadedModel> model(
      new LoadedModel{.name = name,
                      .config = config,
                      .adapter_prefix = separator.empty() ? "" : name.name + separator,
                      .max_json_depth = settings_.options.server.max_json_depth,
                      .granted_bytes = grant.bytes});
  for (auto& adapter : options.frontend.lora_modules) adapter.name.insert(0, model->adapter_prefix);
  try {
    model->running = std::make_unique<RunningModel>(
        options, load_model_parts(options, LoadOrder::in_turn, {pool_, grant.memory_limit}),
        settings_.on_engine_failure);
  } catch (const Error& error) {
    const options::Origin* origin = options::find_origin(error.what(), version.arguments.origins);
    throw Error("{}: {}", origin ? origin->place : (version.folder / "model.json").string(),
                error.what());
  }
  model->served().set_watcher(model->statistics);
  model->served().set_default_max_tokens(settings_.default_max_tokens);
  model->openai_routes = all_routes(model->served(), settings_.options.server, store_);
  taken_bytes_ += grant.bytes;
  return model;
}

void ModelLoader::mark_as_leaving(const LoadedModel& model) {
  taken_bytes_ -= model.granted_bytes;
  leaving_bytes_ += model.granted_bytes;
}

void ModelLoader::unload(std::unique_ptr<LoadedModel> model) {
  const ModelName name = model->name;
  const size_t bytes = model->granted_bytes;
  model.reset();
  malloc_trim(0);
  leaving_bytes_ -= bytes;
  log::info("Unloaded '{}' version {}", name.name, name.version);
}

}  // namespace tokenmill::triton
