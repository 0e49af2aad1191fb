#include "models/footprint.h"

#include "base/rounding.h"
#include "checkpoint/checkpoint.h"
#include "plan/cache_groups.h"

namespace tokenmill {

Footprint measure_model(const ModelConfig& config, Backend& backend, const LoadOptions& options) {
  return measure_model(config, dummy_checkpoint(config, 0), backend, options);
}

Footprint measure_model(const ModelConfig& config, Checkpoint checkpoint, Backend& backend,
                        const LoadOptions& options) {
  const LoadedModel loaded = load_model(config, checkpoint, backend, options);
  return {.parameters = checkpoint.values_taken(),
          .active_parameters = checkpoint.values_taken() - config.idle_parameters,
          .weight_format = loaded.weight_format,
          .format_name = loaded.format_name,
          .memory = backend.memory_use(),
          .cache_shape = loaded.model->cache_shape()};
}

size_t cache_bytes(const Backend& backend, const CacheSpec& spec, int tokens) {
  size_t pages = 0;
  for (const CacheGroup& group : cache_groups(spec.shape)) {
    pages += divide_up<size_t>(tokens, spec.page_tokens) -
             first_visible(tokens - 1, group.window) / spec.page_tokens;
  }
  return pages == 0 ? 0 : pages * backend.page_bytes(spec);
}

}  // namespace tokenmill
