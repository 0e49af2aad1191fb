#pragma once

#include <functional>
#include <optional>
#include <string>

namespace tokenmill {

using NamePattern = std::function<bool(const std::string&)>;

// Matches at the start of a name, as Python's re.match does. Nothing if we cannot read the pattern.
std::optional<NamePattern> compile_pattern(const std::string& pattern);

}  // namespace tokenmill
