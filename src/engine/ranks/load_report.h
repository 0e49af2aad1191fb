#pragma once

#include <cstddef>
#include <string>

#include "base/json_fwd.h"
#include "engine/model_loading.h"
#include "parallel/group.h"

namespace tokenmill {

// What a rank has loaded, from which rank 0 sizes the KV cache of all.
struct LoadReport {
  size_t host_memory = 0;
  MemoryUse model;
  size_t page_bytes = 0;
  std::string summary;  // For the log.

  static LoadReport of(const parallel::Group& group, const ModelOnBackend& loaded);
  static LoadReport from_json(const Json& message);
  Json to_json() const;
};

// How a rank of `group` loads its shard.
LoadSettings shard_settings(parallel::Group& group, const EngineOptions& options,
                            const ModelConfig& model);

}  // namespace tokenmill
