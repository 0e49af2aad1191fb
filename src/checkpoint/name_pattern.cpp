#include "checkpoint/name_pattern.h"

#include <regex>

namespace tokenmill {
namespace {

// The regex compiler recurses along a pattern.
constexpr size_t kLongestPattern = 1024;

}  // namespace

std::optional<NamePattern> compile_pattern(const std::string& pattern) {
  if (pattern.size() > kLongestPattern) return std::nullopt;
  try {
    const std::regex regex(pattern, std::regex::ECMAScript | std::regex_constants::__polynomial);
    return [regex](const std::string& name) {
      return std::regex_search(name, regex, std::regex_constants::match_continuous);
    };
  } catch (const std::regex_error&) {
    return std::nullopt;
  }
}

}  // namespace tokenmill
