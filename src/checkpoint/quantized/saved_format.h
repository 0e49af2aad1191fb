#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/config.h"
#include "checkpoint/stored_tensor.h"

namespace tokenmill {

// What a reader makes of a model's settings, before any weights are fetched.
struct SavedFormat {
  std::string method;   // As --quantization names it.
  std::string variant;  // For the log, such as "4-bit, groups of 128".
  // Everything outside the weights' files that decides their values, for the packed-weight cache.
  std::string settings;
  bool holds_floats = false;  // It is only a container, so the weights can be quantized at load.

  // Files or shard indexes in the model's folder, by preference. The usual names come after them.
  std::vector<std::string> weight_files;

  // Replaces the tensors of each quantized layer by one NAME.weight that has a `read_matrix`, and
  // removes those that we have no use for. It checks types and shapes, and leaves the reading of
  // anything large to `read_matrix`. Any NAME.bias that it leaves or adds is applied, to a norm
  // too, whether or not the model's family has one. Throws Error. May be empty.
  std::function<void(TensorMap&)> lower;

  // The scheme that the settings give a linear module of one of the model's layers, if any. For
  // made-up weights, which is all there is before the real ones are fetched. May be empty.
  std::function<std::optional<QuantScheme>(const std::string& module, int inputs)> scheme_of;

  std::string description() const {
    return variant.empty() ? method : method + " (" + variant + ")";
  }
};

// The files beside config.json that detection reads, if they exist.
inline constexpr std::array kFormatFiles = {"quantize_config.json", "quant_config.json"};

// None for plain floats. Throws Error for a format that we do not read.
std::optional<SavedFormat> detect_saved_format(const std::filesystem::path& folder,
                                               const Config& config);

}  // namespace tokenmill
