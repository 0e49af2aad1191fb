#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "checkpoint/quantized/saved_format.h"

// One function for each format, which is a row of saved_format.cpp. It returns nothing for a model
// in another format, and throws Error for a variant of its own that it does not read.
namespace tokenmill::quantized {

struct ModelSettings {
  std::filesystem::path folder;        // Or the file, for a model that is one.
  std::optional<Config> quantization;  // quantization_config of config.json.
  std::string method;                  // Its quant_method in lower case, or empty.
};

std::optional<SavedFormat> detect_ascend(const ModelSettings& model);
std::optional<SavedFormat> detect_awq(const ModelSettings& model);
std::optional<SavedFormat> detect_compressed_tensors(const ModelSettings& model);
std::optional<SavedFormat> detect_fp8(const ModelSettings& model);
std::optional<SavedFormat> detect_gptq(const ModelSettings& model);
std::optional<SavedFormat> detect_mxfp4(const ModelSettings& model);
std::optional<SavedFormat> detect_gguf(const ModelSettings& model);

}  // namespace tokenmill::quantized
