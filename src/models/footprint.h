#pragma once

#include <cstdint>
#include <string>

#include "models/registry.h"

namespace tokenmill {

// What a model takes once it is loaded.
struct Footprint {
  uint64_t parameters = 0;
  uint64_t active_parameters = 0;  // Without the experts that a token does not take.
  WeightFormat weight_format = WeightFormat::f32;
  std::string format_name;  // As in LoadedModel.
  MemoryUse memory;
  CacheShape cache_shape;  // Only real weights can show which layers have key outliers.
};

// Loads made-up weights of the type and format that the config declares, so the figures come from
// the code that loads real ones. `backend` should be new, and one that counts weights without
// holding them.
Footprint measure_model(const ModelConfig& config, Backend& backend, const LoadOptions& options);
// The same with real weights, of which such a back end reads next to nothing.
Footprint measure_model(const ModelConfig& config, Checkpoint checkpoint, Backend& backend,
                        const LoadOptions& options);

// The pages that one sequence holds once it is `tokens` long, and has passed those behind a window.
size_t cache_bytes(const Backend& backend, const CacheSpec& spec, int tokens);

}  // namespace tokenmill
