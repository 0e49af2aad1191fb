#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/options/table.h"

namespace tokenmill::options {

struct Candidate {
  std::string word;  // The whole argument.
  std::string description;
};

// What a shell may offer for a half-typed argument.
struct Completion {
  std::vector<Candidate> candidates;
  bool takes_files = false;
  bool takes_models = false;
};

// `previous` is the argument before `typed`, or empty.
Completion complete(std::string_view previous, std::string_view typed, const Table& known);

}  // namespace tokenmill::options
