#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/options/table.h"
#include "text/tokenizer.h"

namespace tokenmill::bench {

struct DatasetOptions {
  enum class Name { random, sharegpt, prefix_repetition };

  std::optional<Name> name;
  std::string path;
  int prompts = 1000;
  bool keep_order = false;
  bool no_oversample = false;
  std::optional<int> output_tokens;  // Wins over each dataset's own.

  int random_input_tokens = 1024;
  int random_output_tokens = 128;
  int random_prefix_tokens = 0;
  double random_range_ratio = 0;

  std::optional<int> sharegpt_output_tokens;

  int repetition_prefixes = 10;
  int repetition_prefix_tokens = 256;
  int repetition_suffix_tokens = 256;
  int repetition_output_tokens = 128;

  Name chosen() const { return name.value_or(path.empty() ? Name::random : Name::sharegpt); }
};

struct Sample {
  std::string prompt;
  int prompt_tokens = 0;  // With those that the tokenizer adds, such as BOS.
  int output_tokens = 0;
};

// The rows that fill `dataset`.
options::Group dataset_flags(DatasetOptions& dataset);

// Throws Error for options that contradict each other.
void check_dataset(const DatasetOptions& dataset);

// At least one. Throws Error.
std::vector<Sample> draw_samples(const DatasetOptions& dataset, const Tokenizer& tokenizer,
                                 uint64_t seed);

}  // namespace tokenmill::bench
