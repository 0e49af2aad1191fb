#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "engine/options/options.h"
#include "models/footprint.h"

namespace tokenmill {

// What serving a model with some options would take, from its config alone.
struct Inspection {
  struct Alternative {
    WeightFormat format;
    size_t bytes = 0;
  };

  ModelConfig config;
  std::string weights_fault;  // Why the saved weights cannot be read, if only that is wrong.
  Footprint footprint;
  std::vector<Alternative> alternatives;  // Other values of --quantization.

  int context = 0;
  KvFormat kv_format = KvFormat::f16;
  size_t kv_token_bytes = 0;    // Before any window begins to slide. 0 for a model with no cache.
  size_t kv_context_bytes = 0;  // For one sequence that fills the context.

  size_t usable_memory = 0;
  int context_that_fits = 0;  // On this machine. 0 if the model would not start.
};

// Fetches no weights. Throws Error, naming the cause, if the model is not supported.
Inspection inspect_model(const Options& options);

}  // namespace tokenmill
