#pragma once

#include <optional>

#include "engine/options/options.h"
#include "quant/formats.h"

namespace tokenmill {

// What --dtype, --quantization and --kv-cache-dtype ask for. An unset value leaves the choice to
// the checkpoint or the back end.
struct Precision {
  std::optional<WeightFormat> quantization;
  std::optional<FloatType> narrow_to;  // For weights that are stored as float32.
  std::optional<KvFormat> kv_format;
  bool allow_bf16_inputs = true;
};

Precision choose_precision(const EngineOptions& options);

}  // namespace tokenmill
