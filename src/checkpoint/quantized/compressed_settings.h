#pragma once

#include <string>
#include <vector>

#include "checkpoint/config.h"
#include "checkpoint/name_pattern.h"
#include "checkpoint/quantized/lowering.h"

// What the quantization_config of compressed-tensors says.
namespace tokenmill::quantized {

// A list of modules' names, "re:" patterns and class names.
class Targets {
 public:
  enum class Match { none, by_class, by_pattern, by_name };  // The later ones take precedence.

  Targets(const Config& settings, std::string_view key);

  Match match(const std::string& module) const;

 private:
  std::vector<std::string> names_;  // Sorted.
  std::vector<NamePattern> patterns_;
};

// One of the config_groups.
struct CompressedGroup {
  Targets targets;
  bool is_float = false;
  int bits = 8;
  bool symmetric = true;
  Extent block;                    // What one scale covers. A 0 is the whole axis.
  bool has_static_inputs = false;  // Calibrated int8 ones.
  std::string description;
};

struct CompressedSettings {
  // Throws Error for what we cannot run.
  explicit CompressedSettings(const Config& settings);

  // The group with the closest target, or null. `ignore` plays no part.
  const CompressedGroup* group_of(const std::string& module) const;

  std::vector<CompressedGroup> groups;  // Those that quantize weights.
  Targets ignore;
  bool is_dense = false;  // The weights were saved in floats, with or without scales.
};

}  // namespace tokenmill::quantized
