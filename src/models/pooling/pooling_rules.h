#pragma once

#include <string>
#include <vector>

namespace tokenmill {

// Which of a model's states make a request's result. An encoder pools for itself, and gives the
// result as the state of the sequence's last row.
enum class PooledRows { last, mean, all };

enum class ScoreActivation { none, sigmoid, softmax };

// How a model that does not generate wants its states turned into results.
struct PoolingRules {
  PooledRows rows = PooledRows::last;

  bool normalizes = false;                 // Embeddings are scaled to length 1.
  bool is_matryoshka = false;              // A prefix of an embedding is an embedding too.
  std::vector<int> matryoshka_dimensions;  // If any, the only lengths that were trained.

  std::vector<std::string> labels;  // One per output of a classifier. Empty for embeddings.
  ScoreActivation activation = ScoreActivation::none;

  bool lowercases = false;  // The text, before the tokenizer sees it.
};

}  // namespace tokenmill
