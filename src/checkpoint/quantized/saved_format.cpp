#include "checkpoint/quantized/saved_format.h"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>

#include "base/ascii.h"
#include "checkpoint/quantized/readers.h"

namespace tokenmill {
namespace {

using quantized::ModelSettings;

struct Reader {
  std::string_view method;
  std::optional<SavedFormat> (*detect)(const ModelSettings&);
};

// The first that knows a model reads it.
const std::vector<Reader>& readers() {
  static const std::vector<Reader> rows = {
      {"ascend", quantized::detect_ascend},  // Its config.json may be the source model's.
      {"awq", quantized::detect_awq},
      {"compressed-tensors", quantized::detect_compressed_tensors},
      {"fp8", quantized::detect_fp8},
      {"gptq", quantized::detect_gptq},
      {"mxfp4", quantized::detect_mxfp4},
      {"gguf", quantized::detect_gguf},
  };
  return rows;
}

std::optional<Config> quantization_section(const Config& config) {
  // The second is what compressed-tensors wrote at first.
  for (const char* key : {"quantization_config", "compression_config"}) {
    if (std::optional<Config> section = config.section(key)) return section;
  }
  const std::optional<Config> text = config.section("text_config");
  return text ? quantization_section(*text) : std::nullopt;
}

}  // namespace

std::optional<SavedFormat> detect_saved_format(const std::filesystem::path& folder,
                                               const Config& config) {
  ModelSettings model{folder, quantization_section(config)};
  if (model.quantization) {
    model.method = ascii_lower(model.quantization->find<std::string>("quant_method").value_or(""));
  }
  std::vector<std::string_view> known;
  for (const Reader& reader : readers()) {
    if (std::optional<SavedFormat> format = reader.detect(model)) {
      format->method = reader.method;
      return format;
    }
    known.push_back(reader.method);
  }
  if (!model.quantization) return std::nullopt;
  model.quantization->reject_value("quant_method",
                                   fmt::format("one of {}", fmt::join(known, ", ")));
}

}  // namespace tokenmill
