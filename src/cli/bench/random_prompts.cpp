#include "cli/bench/random_prompts.h"

#include <algorithm>
#include <cctype>
#include <string_view>

#include "base/error.h"

namespace tokenmill::bench {
namespace {

constexpr size_t kFewestWords = 16;
constexpr int kMostCorrections = 50;

bool is_letters(std::string_view text) {
  return !text.empty() &&
         std::ranges::all_of(text, [](unsigned char letter) { return std::isalpha(letter); });
}

// Tokens that begin a word keep their bounds when they are joined, so they are the first choice.
std::vector<TokenId> choose_vocabulary(const Tokenizer& tokenizer) {
  std::vector<TokenId> words;
  std::vector<TokenId> fragments;
  for (TokenId token = 0; token < tokenizer.vocabulary_size(); ++token) {
    if (tokenizer.is_special(token)) continue;
    const std::string text = tokenizer.token_bytes(token);
    if (text.starts_with(' ') && is_letters(text.substr(1))) words.push_back(token);
    if (is_letters(text)) fragments.push_back(token);
  }
  if (words.size() < kFewestWords) words.insert(words.end(), fragments.begin(), fragments.end());
  if (words.empty()) throw Error("the tokenizer has no words to make random prompts from");
  return words;
}

}  // namespace

RandomPrompts::RandomPrompts(const Tokenizer& tokenizer, uint64_t seed)
    : tokenizer_(tokenizer), random_(seed), vocabulary_(choose_vocabulary(tokenizer)) {}

std::vector<TokenId> RandomPrompts::prefix(int tokens) {
  std::vector<TokenId> words;
  if (tokens > 0) fill(words, tokens, false);
  return words;
}

Sample RandomPrompts::extend(std::vector<TokenId> prefix, int tokens) {
  return fill(prefix, tokens, true);
}

Sample RandomPrompts::fill(std::vector<TokenId>& words, int tokens, bool add_special_tokens) {
  std::uniform_int_distribution<size_t> pick(0, vocabulary_.size() - 1);
  const int64_t fewest = std::ssize(words) + 1;
  Sample sample{.prompt_tokens = static_cast<int>(words.size())};
  for (int round = 0; round < kMostCorrections && sample.prompt_tokens != tokens; ++round) {
    const int64_t wanted = std::max(fewest, std::ssize(words) + tokens - sample.prompt_tokens);
    while (std::ssize(words) < wanted) words.push_back(vocabulary_[pick(random_)]);
    words.resize(wanted);
    sample.prompt = tokenizer_.decode(words, false);
    sample.prompt_tokens = std::ssize(tokenizer_.encode(sample.prompt, add_special_tokens));
  }
  return sample;
}

}  // namespace tokenmill::bench
