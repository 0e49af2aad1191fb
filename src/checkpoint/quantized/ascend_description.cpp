#include "checkpoint/quantized/ascend_description.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>
#include <string_view>

#include "base/ascii.h"
#include "base/error.h"
#include "base/json.h"
#include "checkpoint/quantized/settings.h"
#include "checkpoint/weight_files.h"

namespace tokenmill::quantized {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDescription = kAscendDescriptions.front();
constexpr std::string_view kWeight = ".weight";

struct TypeName {
  std::string_view name;
  AscendType type;
};

constexpr TypeName kTypes[] = {
    {"W8A8", AscendType::w8_static},    {"W8A8S", AscendType::w8_static},
    {"W8A8_DYNAMIC", AscendType::w8},   {"W8A8_MIX", AscendType::w8},
    {"W8A16", AscendType::w8},          {"W4A16", AscendType::w4a16},
    {"W4A8_DYNAMIC", AscendType::w4a8},
};

[[noreturn]] void reject_type(const Config& entries, const std::string& tensor) {
  std::string known = "FLOAT";
  for (const TypeName& type : kTypes) known += fmt::format(", {}", type.name);
  entries.reject_value(tensor, "one of " + known);
}

// The tool's older interface puts the model's type into the names.
std::vector<std::string> weight_files_for(std::string_view type) {
  std::vector<std::string> stems = {"quant_model_weights", "quant_model_weight"};
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (!type.empty() && std::ranges::all_of(type, is_plain)) {
    stems.insert(stems.begin(), "quant_model_weight_" + ascii_lower(type));
  }
  std::vector<std::string> files;
  for (const std::string& stem : stems) {
    files.insert(files.end(), {stem + ".safetensors", stem + ".safetensors.index.json"});
  }
  return files;
}

std::set<std::string> files_like(const fs::path& folder, std::string_view start,
                                 std::string_view end) {
  std::set<std::string> names;
  std::error_code ignored;
  for (const fs::path& path : fs::directory_iterator(folder, ignored)) {
    const std::string name = path.filename();
    if (name.starts_with(start) && name.ends_with(end)) names.insert(name);
  }
  return names;
}

}  // namespace

AscendDescription::AscendDescription(const Config& entries)
    : packs_pairs(read_choice(entries, "version", {"0.0.0", "1.0.0"}) == "1.0.0"),
      group_size(read_group_size(entries, "group_size", 0)),
      weight_files(weight_files_for(entries.find<std::string>("model_quant_type").value_or(""))) {
  const std::optional<Config> metadata = entries.section("metadata");
  if (metadata && metadata->section("quarot")) {
    metadata->reject("quarot", "rotates activations as the model runs, which is not supported");
  }
  std::set<std::string_view> names;
  for (const auto& [tensor, value] : entries.json().get_ref<const Json::object_t&>()) {
    const std::string name = value.is_string() ? value.get<std::string>() : "";
    if (name == "FAQuant" || name == "C8") attention_scales.push_back(tensor);
    // A smoothed norm is in floats, but has the type of the layers after it.
    if (!tensor.ends_with(kWeight) || tensor.ends_with(".module.weight") || name == "FLOAT") {
      continue;
    }
    const auto* known = std::ranges::find(kTypes, name, &TypeName::name);
    if (known == std::end(kTypes)) reject_type(entries, tensor);
    layers[tensor.substr(0, tensor.size() - kWeight.size())] = known->type;
    names.insert(known->name);
  }
  type_names = fmt::format("{}", fmt::join(names, ", "));
}

std::optional<fs::path> find_ascend_description(const fs::path& folder) {
  if (is_listed(folder / kDescription)) return folder / kDescription;
  const std::set<std::string> older = files_like(folder, "quant_model_description_", ".json");
  if (older.size() > 1) {
    throw Error("{} has several descriptions ({}): keep each model in a folder of its own",
                folder.string(), fmt::join(older, ", "));
  }
  if (older.empty()) return std::nullopt;
  return folder / *older.begin();
}

void refuse_undescribed_ascend_weights(const fs::path& folder) {
  const std::set<std::string> weights = files_like(folder, "quant_model_weight", ".safetensors");
  if (weights.empty()) return;
  throw Error("{} needs the {} that msModelSlim wrote beside it",
              (folder / *weights.begin()).string(), kDescription);
}

}  // namespace tokenmill::quantized
