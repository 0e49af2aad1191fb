#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "engine/engine_loop.h"
#include "engine/options/options.h"

namespace tokenmill {

struct NamedAdapter {
  std::string name;
  std::string path;    // as it was given
  std::string parent;  // the name of its base model
  AdapterId id = kNoAdapter;
};

// The LoRA adapters that requests can name. Any thread may call any method.
class AdapterRegistry {
 public:
  // Loads those of --lora-modules. Throws Error. `engine` must outlive this.
  AdapterRegistry(const Options& options, EngineLoop& engine);

  // In the order of their loading. None of these waits for a load.
  std::vector<NamedAdapter> list() const;
  std::optional<NamedAdapter> find(const std::string& name) const;
  std::vector<std::string> names_of(const std::vector<AdapterId>& ids) const;

  // Waits for any download, and for the engine. With `replaces`, it may take the place of one with
  // that name, whose requests run on. Throws InvalidRequest or EngineUnavailable.
  void load(const FrontendOptions::LoraModule& module, bool replaces = false);

  // Its name is free at once. `on_freed` runs when its requests have ended, and must not wait.
  // False if there is no such adapter.
  bool unload(const std::string& name, std::function<void()> on_freed);

 private:
  void check_request(const FrontendOptions::LoraModule& module, bool replaces) const;
  AdapterId read(const FrontendOptions::LoraModule& module);

  EngineLoop& engine_;
  bool enabled_;
  SourceOptions source_;
  std::vector<std::string> base_names_;
  std::mutex load_mutex_;  // one load at a time, so that two cannot take one name
  mutable std::mutex mutex_;
  std::vector<NamedAdapter> adapters_;
};

}  // namespace tokenmill
