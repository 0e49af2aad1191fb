#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "checkpoint/quantized/readers.h"
#include "checkpoint/quantized/row_major.h"
#include "checkpoint/quantized/settings.h"

// E4M3 weights with one scale, or one for each block, as DeepSeek-V3 has.
namespace tokenmill::quantized {
namespace {

void lower_layer(TensorMap& tensors, const std::string& layer, const char* scales_suffix,
                 Extent block) {
  const StoredTensor stored_scales = *take_if_present(tensors, layer + scales_suffix);
  const StoredTensor codes = take(tensors, layer + ".weight", stored_scales);
  expect_dtype(codes, {"F8_E4M3"});
  const Extent extent = extent_of(codes);
  const Grid scales(stored_scales, extent, block);
  // Our inputs are rounded more finely than FP8 would round them, and need no calibration.
  for (const char* unused : {".input_scale", ".activation_scale"}) tensors.erase(layer + unused);
  add_weight(tensors, layer, codes, extent,
             [=] { return read_by_rows(codes, extent.rows, kFp8Coding, 0, scales); });
}

}  // namespace

std::optional<SavedFormat> detect_fp8(const ModelSettings& model) {
  if (model.method != "fp8") return std::nullopt;
  const Config& settings = *model.quantization;
  read_choice(settings, "fmt", {"e4m3"});
  read_choice(settings, "activation_scheme", {"dynamic", "static"});
  const bool has_blocks = settings.find<std::vector<int>>("weight_block_size").has_value();
  const Extent block = has_blocks ? read_block_size(settings, "weight_block_size") : Extent();
  const NamePattern is_skipped =
      read_name_parts(settings, {"ignored_layers", "modules_to_not_convert"});

  SavedFormat format{.variant = has_blocks
                                    ? fmt::format("blocks of {}x{}", block.rows, block.columns)
                                    : "per tensor"};
  format.settings = format.variant;
  format.lower = [block](TensorMap& tensors) {
    discard_cache_scales(tensors);
    // Despite its name, the second multiplies too.
    for (const char* suffix : {".weight_scale", ".weight_scale_inv"}) {
      for (const std::string& layer : layers_with(tensors, suffix)) {
        lower_layer(tensors, layer, suffix, block);
      }
    }
  };
  format.scheme_of = [=](const std::string& module, int inputs) -> std::optional<QuantScheme> {
    if (is_skipped(module)) return std::nullopt;
    QuantScheme scheme = kFp8Coding;
    scheme.group = block.columns > 0 ? std::min(block.columns, inputs) : inputs;
    return scheme;
  };
  return format;
}

}  // namespace tokenmill::quantized
