#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "checkpoint/gguf/parts.h"
#include "checkpoint/gguf/tensor_types.h"
#include "checkpoint/quantized/readers.h"
#include "checkpoint/weight_files.h"

namespace tokenmill::quantized {
namespace {

// A name such as Q4_K_M stands for a mixture of types, which depends on the model's widths.
// These are those of the matrices, with the most used first.
std::vector<const gguf::TensorType*> types_in(const gguf::Parts& parts) {
  std::map<const gguf::TensorType*, uint64_t> bytes;
  for (const auto& [name, entry] : parts.tensors()) {
    if (entry.tensor.shape.size() == 1 || name.find("ffn_gate_inp") != std::string::npos) continue;
    bytes[gguf::find_type(entry.tensor.type)] += byte_size(entry.file.header(), entry.tensor);
  }
  std::vector<const gguf::TensorType*> types;
  types.reserve(bytes.size());
  for (const auto& [type, size] : bytes) types.push_back(type);
  std::ranges::sort(types, std::greater(),
                    [&](const auto* type) { return std::pair(bytes[type], type->id); });
  return types;
}

// By tensor, for made-up weights.
std::map<std::string, QuantScheme> schemes_in(const std::filesystem::path& path) {
  WeightFiles files;
  std::map<std::string, QuantScheme> schemes;
  for (const auto& [name, tensor] : files.open(path)) {
    const gguf::TensorType* type = gguf::find_type(tensor.dtype);
    if (type != nullptr && !type->float_type) schemes[name] = type->scheme;
  }
  return schemes;
}

}  // namespace

std::optional<SavedFormat> detect_gguf(const ModelSettings& model) {
  if (!gguf::is_gguf(model.folder)) return std::nullopt;
  SavedFormat format{.holds_floats = true};
  format.scheme_of = [schemes = schemes_in(model.folder)](const std::string& module, int) {
    const auto found = schemes.find(module + ".weight");
    return found == schemes.end() ? std::nullopt : std::optional(found->second);
  };
  std::vector<std::string_view> names;
  for (const gguf::TensorType* type : types_in(gguf::Parts(model.folder))) {
    names.push_back(type->name);
    if (!type->float_type) format.holds_floats = false;
  }
  format.variant = fmt::format("{}", fmt::join(names, ", "));
  return format;
}

}  // namespace tokenmill::quantized
