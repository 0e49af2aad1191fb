#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tokenmill::options {

// The end of a message: "; did you mean WORD?", or nothing if no known word is close.
std::string suggestion(std::string_view typed, const std::vector<std::string_view>& known);

}  // namespace tokenmill::options
