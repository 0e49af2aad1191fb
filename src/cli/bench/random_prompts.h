#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "cli/bench/dataset.h"

namespace tokenmill::bench {

// Random text of a given length in tokens. Arbitrary ids would not do, as their text is split
// into other tokens when the server reads it.
class RandomPrompts {
 public:
  // `tokenizer` must outlive this.
  RandomPrompts(const Tokenizer& tokenizer, uint64_t seed);

  std::vector<TokenId> prefix(int tokens);

  // A prompt that begins with `prefix` and has `tokens` in all. Should that length be out of
  // reach, the sample states the one it has.
  Sample extend(std::vector<TokenId> prefix, int tokens);

 private:
  Sample fill(std::vector<TokenId>& words, int tokens, bool add_special_tokens);

  const Tokenizer& tokenizer_;
  std::mt19937_64 random_;
  std::vector<TokenId> vocabulary_;
};

}  // namespace tokenmill::bench
