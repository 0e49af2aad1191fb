#pragma once

#include <string>
#include <string_view>

#include "engine/options/table.h"

namespace tokenmill::options {

// What a flag, as it was typed, refers to.
struct Flag {
  const Option* option = nullptr;
  bool negated = false;  // It is the --no- form.
  std::string path;      // The "a.b" of --x.a.b.
};

// Takes a flag with its dashes, by vLLM's rules: _ is the same as - up to the first dot, and any
// prefix that is unique among the flags of an older or a newer vLLM stands for that flag.
// Throws Error, with a suggestion if there is a close one.
Flag find_flag(std::string_view typed, const Table& known = table());

}  // namespace tokenmill::options
