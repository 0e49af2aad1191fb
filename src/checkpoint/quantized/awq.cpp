#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <memory>

#include "checkpoint/config_file.h"
#include "checkpoint/quantized/column_major.h"
#include "checkpoint/quantized/readers.h"
#include "checkpoint/quantized/settings.h"

// AutoAWQ's GEMM layout: qweight is [inputs][outputs / 8], with each word's outputs interleaved.
namespace tokenmill::quantized {
namespace {

constexpr int kBits = 4;
constexpr std::array kFieldOfOutput = {0, 4, 1, 5, 2, 6, 3, 7};
constexpr int kFields = kFieldOfOutput.size();

void lower_layer(TensorMap& tensors, const std::string& layer, int group_size) {
  const StoredTensor codes = *take_if_present(tensors, layer + ".qweight");
  expect_dtype(codes, {"I32"});
  const Extent words = extent_of(codes);
  const Extent extent{words.columns * kFields, words.rows};
  const OutputGroups groups(tensors, layer, codes, extent, {kBits, group_size, kFieldOfOutput});
  add_weight(tensors, layer, codes, extent, [codes, groups] {
    const auto read_row = [groups, columns = std::make_shared<WordColumns>(codes)](
                              int row, QuantizedRow& to) {
      const int shift = kBits * kFieldOfOutput[row % kFields];
      std::ranges::transform(columns->column(row / kFields), to.codes.begin(),
                             [shift](uint32_t word) { return (word >> shift) & 15; });
      groups.read(row, to);
    };
    return QuantizedMatrix{.scheme = groups.scheme(), .read_row = read_row};
  });
}

std::optional<Config> find_settings(const ModelSettings& model) {
  if (model.quantization) return model.method == "awq" ? model.quantization : std::nullopt;
  // Other tools use this name too.
  const std::optional<Config> legacy = find_config_file(model.folder / "quant_config.json");
  return legacy && legacy->find<int>("w_bit") ? legacy : std::nullopt;
}

}  // namespace

std::optional<SavedFormat> detect_awq(const ModelSettings& model) {
  const std::optional<Config> settings = find_settings(model);
  if (!settings) return std::nullopt;
  for (const char* key : {"bits", "w_bit"}) {
    if (settings->find<int>(key).value_or(kBits) != kBits) settings->reject_value(key, "4");
  }
  for (const char* key : {"version", "format", "checkpoint_format"}) {
    read_choice(*settings, key, {"gemm"});
  }
  const int group_size =
      read_group_size(*settings, "group_size", read_group_size(*settings, "q_group_size", 128));
  const NamePattern is_skipped = read_name_parts(*settings, {"modules_to_not_convert"});

  SavedFormat format{.variant = fmt::format("4-bit, {}", describe_groups(group_size))};
  format.settings = format.variant;
  format.lower = [group_size](TensorMap& tensors) {
    for (const std::string& layer : layers_with(tensors, ".qweight")) {
      lower_layer(tensors, layer, group_size);
    }
  };
  format.scheme_of = [=](const std::string& module, int inputs) -> std::optional<QuantScheme> {
    if (is_skipped(module)) return std::nullopt;
    return usual_scheme(kBits, group_size, inputs, /*symmetric=*/false);
  };
  return format;
}

}  // namespace tokenmill::quantized
