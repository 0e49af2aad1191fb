#pragma once

#include <map>
#include <span>
#include <string_view>

namespace tokenmill {

// The members of an uncompressed ZIP archive, by name. They point into `archive`, so that weights
// stay mapped, which ZIP libraries do not offer. Throws Error.
std::map<std::string_view, std::span<const std::byte>> read_zip(std::span<const std::byte> archive);

}  // namespace tokenmill
