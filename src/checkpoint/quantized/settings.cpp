#include "checkpoint/quantized/settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/ascii.h"

namespace tokenmill::quantized {

std::string read_choice(const Config& settings, std::string_view key,
                        std::initializer_list<std::string_view> allowed) {
  std::string word =
      ascii_lower(settings.find<std::string>(key).value_or(std::string(*allowed.begin())));
  if (std::ranges::find(allowed, word) != allowed.end()) return word;
  settings.reject_value(key, fmt::format("{}", fmt::join(allowed, " or ")));
}

int read_group_size(const Config& settings, std::string_view key, int fallback) {
  const int size = settings.find<int>(key).value_or(fallback);
  if (size < -1 || (size > 0 && size % 16 != 0)) {
    settings.reject_value(key, "-1 or a multiple of 16");
  }
  return std::max(size, 0);
}

std::string describe_groups(int group_size) {
  return group_size > 0 ? fmt::format("groups of {}", group_size) : "per channel";
}

Extent read_block_size(const Config& settings, std::string_view key) {
  const std::vector<int> sizes = settings.find<std::vector<int>>(key).value_or(std::vector<int>());
  if (sizes.size() != 2 || sizes[0] <= 0 || sizes[1] <= 0 || sizes[1] % 16 != 0) {
    settings.reject_value(key, "two sizes, the second a multiple of 16");
  }
  return {sizes[0], sizes[1]};
}

NamePattern read_pattern(const Config& settings, std::string_view key, const std::string& pattern) {
  if (std::optional<NamePattern> compiled = compile_pattern(pattern)) return std::move(*compiled);
  settings.reject(key, fmt::format("has the pattern '{:.80}', which we cannot read", pattern));
}

NamePattern read_name_parts(const Config& settings, std::initializer_list<std::string_view> keys) {
  std::vector<std::string> parts;
  for (const std::string_view key : keys) {
    const auto listed = settings.find<std::vector<std::string>>(key);
    if (listed) parts.insert(parts.end(), listed->begin(), listed->end());
  }
  return [parts](const std::string& name) {
    // Dots keep "mlp.gate" from matching "mlp.gate_proj".
    return std::ranges::any_of(parts, [dotted = "." + name + "."](const std::string& part) {
      return dotted.find("." + part + ".") != std::string::npos;
    });
  };
}

}  // namespace tokenmill::quantized
