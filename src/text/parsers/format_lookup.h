#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace tokenmill {

// The format that has `name` among its `names`. Throws Error, which blames `flag`.
template <class Format>
const Format& find_format(const std::vector<Format>& formats, std::string_view name,
                          std::string_view flag) {
  std::vector<std::string_view> known;
  for (const Format& format : formats) {
    if (std::ranges::count(format.names, name) > 0) return format;
    known.insert(known.end(), format.names.begin(), format.names.end());
  }
  throw Error("{} '{}' is not supported; choose one of: {}", flag, name, fmt::join(known, ", "));
}

}  // namespace tokenmill
