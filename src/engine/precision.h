#pragma once

#include <optional>

#include "engine/options/options.h"
#include "quant/formats.h"

namespace tokenmill {

struct ModelConfig;

// What --dtype, --quantization and --kv-cache-dtype ask for. An unset value leaves the choice to
// the checkpoint or the back end.
struct Precision {
  std::optional<WeightFormat> quantization;
  std::optional<FloatType> narrow_to;  // For weights that are stored as float32.
  std::optional<KvFormat> kv_format;
  bool allow_bf16_inputs = true;
};

Precision choose_precision(const EngineOptions& options);

// Whether the model's files hold quantized weights.
bool is_quantized(const ModelConfig& model);

// Throws Error, naming both, if --quantization contradicts the model's files.
void check_quantization(EngineOptions::Quantization asked, const ModelConfig& model);

// What a draft model takes of the target's --quantization: a format to quantize to, if it can.
EngineOptions::Quantization inherit_quantization(EngineOptions::Quantization target,
                                                 const ModelConfig& draft);

}  // namespace tokenmill
