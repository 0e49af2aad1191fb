#include "frontend/adapter_registry.h"

#include <algorithm>

namespace tokenmill {

AdapterRegistry::AdapterRegistry(const Options& options, EngineLoop& engine)
    : engine_(engine),
      enabled_(options.engine.enable_lora),
      source_(options.source),
      base_names_(options.frontend.served_model_names) {}

std::vector<NamedAdapter> AdapterRegistry::list() const {
  const std::lock_guard lock(mutex_);
  return adapters_;
}

std::optional<NamedAdapter> AdapterRegistry::find(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(adapters_, name, &NamedAdapter::name);
  return found == adapters_.end() ? std::nullopt : std::optional(*found);
}

}  // namespace tokenmill
