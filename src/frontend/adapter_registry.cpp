#include "frontend/adapter_registry.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "frontend/download.h"
#include "frontend/worker_pool.h"

namespace tokenmill {

AdapterRegistry::AdapterRegistry(const Options& options, EngineLoop& engine)
    : engine_(engine),
      enabled_(options.engine.enable_lora),
      source_(options.source),
      base_names_(options.frontend.served_model_names) {
  if (base_names_.empty()) base_names_ = {source_.model};
  for (const FrontendOptions::LoraModule& module : options.frontend.lora_modules) load(module);
}

std::vector<NamedAdapter> AdapterRegistry::list() const {
  const std::lock_guard lock(mutex_);
  return adapters_;
}

std::optional<NamedAdapter> AdapterRegistry::find(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(adapters_, name, &NamedAdapter::name);
  return found == adapters_.end() ? std::nullopt : std::optional(*found);
}

std::vector<std::string> AdapterRegistry::names_of(const std::vector<AdapterId>& ids) const {
  std::vector<std::string> names;
  for (const NamedAdapter& adapter : list()) {
    if (std::ranges::count(ids, adapter.id) > 0) names.push_back(adapter.name);
  }
  return names;
}

void AdapterRegistry::load(const FrontendOptions::LoraModule& module, bool replaces) {
  const WorkerPool::Aside aside;
  const std::lock_guard one_load(load_mutex_);
  check_request(module, replaces);
  const std::string& parent = module.base_model_name;
  NamedAdapter adapter{module.name, module.path, parent.empty() ? base_names_.front() : parent,
                       read(module)};
  log::info("Loaded the adapter {} from {}", module.name, module.path);

  const std::lock_guard lock(mutex_);
  const auto old = std::ranges::find(adapters_, module.name, &NamedAdapter::name);
  if (old == adapters_.end()) return adapters_.push_back(std::move(adapter));
  engine_.unload_adapter(std::exchange(*old, std::move(adapter)).id);
}

bool AdapterRegistry::unload(const std::string& name, std::function<void()> on_freed) {
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find(adapters_, name, &NamedAdapter::name);
  if (found == adapters_.end()) return false;
  const AdapterId id = found->id;
  adapters_.erase(found);
  lock.unlock();
  log::info("Unloading the adapter {}", name);
  engine_.unload_adapter(id, std::move(on_freed));
  return true;
}

void AdapterRegistry::check_request(const FrontendOptions::LoraModule& module,
                                    bool replaces) const {
  constexpr size_t kMaxNameBytes = 256;
  const std::string& name = module.name;
  if (!enabled_) throw InvalidRequest("", "Adapters need a server started with --enable-lora.");
  // The name goes into the log, and into a list with commas in the metrics.
  const auto is_unfit = [](unsigned char byte) { return byte < ' ' || byte == ','; };
  if (name.empty() || name.size() > kMaxNameBytes || std::ranges::any_of(name, is_unfit)) {
    throw InvalidRequest("lora_name",
                         "An adapter's name must have from 1 to {} printable bytes, and no comma.",
                         kMaxNameBytes);
  }
  if (module.path.empty()) throw InvalidRequest("lora_path", "'lora_path' must not be empty.");
  if (std::ranges::count(base_names_, name) > 0) {
    throw InvalidRequest("lora_name", "An adapter cannot take the model's own name, '{}'.", name);
  }
  if (!replaces && find(name)) {
    throw InvalidRequest("lora_name", "The lora adapter '{}' has already been loaded.", name);
  }
}

AdapterId AdapterRegistry::read(const FrontendOptions::LoraModule& module) {
  try {
    return engine_.load_adapter(open_source(source_, module.path, "").fetch_adapter());
  } catch (const EngineUnavailable&) {
    throw;
  } catch (const Error& error) {
    throw InvalidRequest("lora_path", "Cannot load the adapter '{}': {}", module.name,
                         error.what());
  }
}

}  // namespace tokenmill
