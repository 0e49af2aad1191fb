#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tokenmill::options {

// Where a config file sets an option, or a key of a JSON one.
struct Origin {
  std::string name;   // --flag or --flag.key
  std::string value;  // If it is a single text, and no secret.
  std::string place;  // "FILE, line N"
};

using Origins = std::vector<Origin>;

// The one that a message is about: the first that it names, or else one whose value it repeats.
// Null if there is none.
const Origin* find_origin(std::string_view message, const Origins& origins);

}  // namespace tokenmill::options
