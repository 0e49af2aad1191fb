#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/config.h"

// What msModelSlim's quant_model_description.json says.
namespace tokenmill::quantized {

// The names to ask a hub for. All but the first are those of unversioned files.
inline constexpr std::array kAscendDescriptions = {"quant_model_description.json",
                                                   "quant_model_description_w8a8.json",
                                                   "quant_model_description_w8a8s.json",
                                                   "quant_model_description_w8a8_dynamic.json",
                                                   "quant_model_description_w8a16.json",
                                                   "quant_model_description_w4a16.json",
                                                   "quant_model_description_w4a8_dynamic.json"};

// Its types, by how they are stored.
enum class AscendType {
  w8_static,  // With calibrated inputs.
  w8,
  w4a8,
  w4a16,
};

struct AscendDescription {
  // Throws Error for what we cannot run.
  explicit AscendDescription(const Config& entries);

  std::map<std::string, AscendType> layers;  // Those that are quantized.
  std::vector<std::string> attention_scales;
  bool packs_pairs = false;  // Of 4-bit codes, which at first took a byte each.
  int group_size = 0;        // Of some layer, or 0. Only their tensors tell each one's.
  std::string type_names;
  std::vector<std::string> weight_files;
};

// Throws Error if there are several.
std::optional<std::filesystem::path> find_ascend_description(const std::filesystem::path& folder);

// Throws Error if the folder has weights with one of msModelSlim's names.
void refuse_undescribed_ascend_weights(const std::filesystem::path& folder);

}  // namespace tokenmill::quantized
