#pragma once

#include <span>
#include <string>

#include "cli/eval/scorer.h"

namespace tokenmill::eval {

struct Evaluation {
  std::string model;
  std::string reference;  // Empty for none.
  int window = 0;
  int windows = 0;
  std::span<const TokenScore> scores;
};

void print_table(const Evaluation& evaluation);
void print_json(const Evaluation& evaluation);

}  // namespace tokenmill::eval
