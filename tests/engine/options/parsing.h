#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/error.h"
#include "engine/options/command_line.h"

namespace tokenmill::options {

using Arguments = std::vector<std::string>;
using Variables = std::map<std::string, std::string>;

inline Resolved parse_exactly(const Arguments& arguments, const Variables& variables = {}) {
  return parse_command_line(arguments, [&](const char* name) {
    return variables.contains(name) ? variables.at(name).c_str() : nullptr;
  });
}

// These two put a model before the arguments.
inline Resolved resolved(Arguments arguments, const Variables& variables = {}) {
  arguments.insert(arguments.begin(), "model");
  return parse_exactly(arguments, variables);
}

inline std::string failure(const Arguments& arguments, const Variables& variables = {}) {
  try {
    resolved(arguments, variables);
  } catch (const Error& error) {
    return error.what();
  }
  return "no failure";
}

inline Options parse(const Arguments& arguments, const Variables& variables = {}) {
  return resolved(arguments, variables).options;
}

}  // namespace tokenmill::options
