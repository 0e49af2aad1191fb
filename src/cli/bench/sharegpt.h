#pragma once

#include <random>
#include <vector>

#include "cli/bench/dataset.h"

namespace tokenmill::bench {

// A conversation's first turn is the prompt, and its second gives the output's length.
// Throws Error if the file has no such conversation.
std::vector<Sample> draw_conversations(const DatasetOptions& dataset, const Tokenizer& tokenizer,
                                       std::mt19937_64& random);

}  // namespace tokenmill::bench
