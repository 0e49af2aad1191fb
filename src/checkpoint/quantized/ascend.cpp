#include <algorithm>
#include <array>
#include <memory>

#include "base/error.h"
#include "base/json.h"
#include "checkpoint/config_file.h"
#include "checkpoint/quantized/ascend_description.h"
#include "checkpoint/quantized/ascend_layer.h"
#include "checkpoint/quantized/ascend_smoothing.h"
#include "checkpoint/quantized/readers.h"
#include "checkpoint/quantized/settings.h"

// What msModelSlim writes for Ascend NPUs. A description gives each layer's type.
namespace tokenmill::quantized {
namespace {

constexpr std::array kRotations = {".heads_rotation", ".kronecker_rotation_m",
                                   ".kronecker_rotation_n"};

void lower(TensorMap& tensors, const AscendDescription& description) {
  for (const auto& [name, tensor] : tensors) {
    if (std::ranges::any_of(kRotations, [&](const char* end) { return name.ends_with(end); })) {
      throw Error("{} rotates activations as the model runs, which is not supported",
                  tensor.where());
    }
  }
  // Our attention and KV cache need no calibration.
  for (const std::string& name : description.attention_scales) tensors.erase(name);
  std::erase_if(tensors, [](const auto& entry) {
    return entry.first.ends_with(".kv_cache_scale") || entry.first.ends_with(".kv_cache_offset");
  });
  for (const auto& [name, type] : description.layers) {
    // If the model needs a layer that is missing, it says so.
    if (!tensors.contains(name + ".weight")) continue;
    lower_ascend_layer(tensors, name, type, description.packs_pairs);
  }
  choose_smoothed_norms(tensors);
  attach_input_multipliers(tensors);
}

std::optional<QuantScheme> scheme_of(const AscendDescription& description,
                                     const std::string& module, int inputs) {
  auto layer = description.layers.find(module);
  if (layer == description.layers.end()) layer = description.layers.find(module + ".linear");
  if (layer == description.layers.end()) return std::nullopt;
  if (layer->second == AscendType::w8 || layer->second == AscendType::w8_static) {
    return QuantScheme{.bits = 8, .zero = 128, .group = inputs};
  }
  const int group = description.group_size > 0 ? description.group_size : inputs;
  return QuantScheme{.bits = 4, .zero = 8, .group = std::min(group, inputs)};
}

// Early versions of vLLM's plug-in had the description copied into config.json.
bool holds_description(const Config& settings) {
  return std::ranges::any_of(settings.keys(),
                             [](const std::string& key) { return key.ends_with(".weight"); });
}

std::optional<Config> read_entries(const ModelSettings& model) {
  if (const auto file = find_ascend_description(model.folder)) return read_config_file(*file);
  if (!model.method.empty() && model.method != "ascend") return std::nullopt;
  if (model.quantization && holds_description(*model.quantization)) return model.quantization;
  refuse_undescribed_ascend_weights(model.folder);
  if (model.method.empty()) return std::nullopt;
  model.quantization->reject("quant_method",
                             "is ascend, but there is no quant_model_description.json");
}

}  // namespace

std::optional<SavedFormat> detect_ascend(const ModelSettings& model) {
  const std::optional<Config> entries = read_entries(model);
  if (!entries) return std::nullopt;
  const auto description = std::make_shared<const AscendDescription>(*entries);
  return SavedFormat{
      .variant = description->type_names,
      .settings = dump_json(entries->json()),
      .holds_floats = description->layers.empty(),
      .weight_files = description->weight_files,
      .lower = [description](TensorMap& tensors) { lower(tensors, *description); },
      .scheme_of = [description](const std::string& module,
                                 int inputs) { return scheme_of(*description, module, inputs); }};
}

}  // namespace tokenmill::quantized
