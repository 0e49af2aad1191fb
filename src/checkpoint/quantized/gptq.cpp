#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "base/json.h"
#include "checkpoint/config_file.h"
#include "checkpoint/quantized/column_major.h"
#include "checkpoint/quantized/readers.h"
#include "checkpoint/quantized/settings.h"
#include "checkpoint/shard_index.h"

// qweight is [words of inputs][outputs], and g_idx gives each input's group.
namespace tokenmill::quantized {
namespace {

struct LayerSettings {
  int bits = 0;
  int group_size = 0;
  bool symmetric = true;
  bool activation_order = false;
};

// An entry of `dynamic`. Without settings, it leaves its layers in floats.
struct Override {
  NamePattern matches;
  std::optional<LayerSettings> settings;
};

struct Gptq {
  LayerSettings usual;
  std::vector<Override> overrides;
  bool is_v1 = true;
};

LayerSettings read_layer_settings(const Config& config, const LayerSettings& usual) {
  const LayerSettings settings{config.find<int>("bits").value_or(usual.bits),
                               read_group_size(config, "group_size", usual.group_size),
                               config.find<bool>("sym").value_or(usual.symmetric),
                               config.find<bool>("desc_act").value_or(usual.activation_order)};
  if (settings.bits != 4 && settings.bits != 8) config.reject_value("bits", "4 or 8");
  return settings;
}

Gptq read_gptq(const Config& config) {
  if (config.flag("is_marlin_format")) config.reject_value("is_marlin_format", "false");
  Gptq gptq{.usual = read_layer_settings(config, {})};
  const char* key = config.find<std::string>("checkpoint_format") ? "checkpoint_format" : "format";
  gptq.is_v1 = read_choice(config, key, {"gptq", "gptq_v2"}) == "gptq";
  const std::optional<Config> dynamic = config.section("dynamic");
  if (!dynamic) return gptq;
  for (const std::string& rule : dynamic->keys()) {
    const bool skips = rule.starts_with("-:");
    const std::string pattern = rule.substr(skips || rule.starts_with("+:") ? 2 : 0);
    Override& added =
        gptq.overrides.emplace_back(Override{read_pattern(config, "dynamic", pattern)});
    if (skips) continue;
    const std::optional<Config> changes = dynamic->section(rule);
    added.settings = changes ? read_layer_settings(*changes, gptq.usual) : gptq.usual;
  }
  return gptq;
}

// For a layer that is quantized.
const LayerSettings& settings_of(const Gptq& gptq, const std::string& layer) {
  for (const Override& rule : gptq.overrides) {
    if (rule.settings && rule.matches(layer)) return *rule.settings;
  }
  return gptq.usual;
}

// None if the groups are runs of inputs, as they are without activation order.
std::vector<int32_t> read_input_groups(const StoredTensor& indices, int group) {
  std::vector<int32_t> groups(indices.shape.front());
  bool in_runs = true;
  for (int i = 0; i < std::ssize(groups); ++i) {
    groups[i] = element<int32_t>(indices, i);
    in_runs &= groups[i] == i / group;
  }
  if (in_runs) groups.clear();
  return groups;
}

// Version 1 takes 1 from every zero point, by one subtraction from the whole word. GPTQModel does
// so for fields of the model's usual width, even in a layer of another. A symmetric layer shows
// whether its writer did, as its zero points are known.
uint32_t v1_addend(const TensorMap& tensors, const std::string& layer,
                   const LayerSettings& settings, int usual_bits) {
  const auto ones = [](int bits) { return UINT32_MAX / ((1U << bits) - 1); };
  const uint32_t own = ones(settings.bits);
  const auto zeros = tensors.find(layer + ".qzeros");
  const bool fits_own = settings.symmetric && zeros != tensors.end() &&
                        zeros->second.data.size() >= sizeof(uint32_t) &&
                        element<uint32_t>(zeros->second, 0) + own == own << (settings.bits - 1);
  return fits_own ? own : ones(usual_bits);
}

void lower_layer(TensorMap& tensors, const std::string& layer, const Gptq& gptq) {
  const LayerSettings& settings = settings_of(gptq, layer);
  const int bits = settings.bits;
  const StoredTensor codes = *take_if_present(tensors, layer + ".qweight");
  expect_dtype(codes, {"I32"});
  const Extent words = extent_of(codes);
  const Extent extent{words.columns, words.rows * (32 / bits)};
  const uint32_t addend = gptq.is_v1 ? v1_addend(tensors, layer, settings, gptq.usual.bits) : 0;
  const OutputGroups groups(tensors, layer, codes, extent, {bits, settings.group_size, {}, addend});
  const std::optional<StoredTensor> indices = settings.activation_order && settings.group_size > 0
                                                  ? take(tensors, layer + ".g_idx", codes)
                                                  : take_if_present(tensors, layer + ".g_idx");
  if (indices) {
    expect_dtype(*indices, {"I32"});
    expect_shape(*indices, {extent.columns});
  }
  add_weight(tensors, layer, codes, extent, [=] {
    const auto read_row = [bits, groups, columns = std::make_shared<WordColumns>(codes)](
                              int row, QuantizedRow& to) {
      unpack_codes(std::as_bytes(columns->column(row)).data(), bits, 0, to.codes);
      groups.read(row, to);
    };
    QuantizedMatrix matrix{.scheme = groups.scheme(), .read_row = read_row};
    if (indices) matrix.column_groups = read_input_groups(*indices, matrix.scheme.group);
    return matrix;
  });
}

// The settings are in config.json, in a file of their own, or partly in each.
std::optional<Config> find_settings(const ModelSettings& model) {
  if (model.quantization && !model.method.empty() && model.method != "gptq") return std::nullopt;
  std::optional<Config> file = find_config_file(model.folder / "quantize_config.json");
  if (!file) return model.method == "gptq" ? model.quantization : std::nullopt;
  if (model.quantization) return model.quantization->with_defaults(dump_json(file->json()));
  read_choice(*file, "quant_method", {"gptq"});
  return file;
}

}  // namespace

std::optional<SavedFormat> detect_gptq(const ModelSettings& model) {
  const std::optional<Config> config = find_settings(model);
  if (!config) return std::nullopt;
  const auto gptq = std::make_shared<const Gptq>(read_gptq(*config));
  const LayerSettings& usual = gptq->usual;
  SavedFormat format{
      .variant = fmt::format("{}-bit, {}{}{}", usual.bits, describe_groups(usual.group_size),
                             usual.activation_order ? ", activation order" : "",
                             gptq->overrides.empty() ? "" : ", with exceptions"),
      .settings = dump_json(config->json())};
  const std::optional<std::string> stem = config->find<std::string>("model_file_base_name");
  if (stem && stays_inside(*stem)) format.weight_files = {*stem + ".safetensors", *stem + ".bin"};
  format.lower = [gptq](TensorMap& tensors) {
    for (const std::string& layer : layers_with(tensors, ".qweight")) {
      lower_layer(tensors, layer, *gptq);
    }
  };
  format.scheme_of = [gptq](const std::string& module, int inputs) -> std::optional<QuantScheme> {
    const auto skips = [&](const Override& rule) { return !rule.settings && rule.matches(module); };
    if (std::ranges::any_of(gptq->overrides, skips)) return std::nullopt;
    const LayerSettings& settings = settings_of(*gptq, module);
    return usual_scheme(settings.bits, settings.group_size, inputs, settings.symmetric);
  };
  return format;
}

}  // namespace tokenmill::quantized
