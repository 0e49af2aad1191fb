#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tokenmill::triton {

struct JsonMember {
  std::string key;
  std::string value;  // strict JSON
  std::string place;  // "FILE, line N, key 'KEY'"
};

// The members of a JSON object as people write it: with comments after # or // or within /* */,
// trailing commas, and Python's True, False and None. Of repeated keys, the last counts.
// Throws Error, naming `file`, the line and the key.
std::vector<JsonMember> parse_relaxed_object(std::string_view text, const std::string& file);

}  // namespace tokenmill::triton
