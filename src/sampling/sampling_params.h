#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "plan/ids.h"

namespace tokenmill {

// As a number of logprobs, or as the cap on it: the whole vocabulary.
inline constexpr int kAllLogprobs = -1;

struct LogitBias {
  TokenId token = 0;
  float bias = 0;  // Clamped to +-100.
};

// How one request picks its tokens, and when it ends. Names and meanings are vLLM's.
struct SamplingParams {
  double temperature = 1;  // 0 is greedy.
  double top_p = 1;
  int top_k = 0;  // 0 or -1 is off.
  double min_p = 0;
  double presence_penalty = 0;
  double frequency_penalty = 0;
  double repetition_penalty = 1;
  std::optional<int64_t> seed;  // -1 means none too.

  std::vector<LogitBias> logit_bias;
  std::optional<std::vector<TokenId>> allowed_token_ids;
  // A word's last token is ruled out while the output ends in the rest of it.
  std::vector<std::vector<TokenId>> bad_words;

  // Unset, it is the room left in the context. 0 only scores the prompt.
  std::optional<int> max_tokens;
  int min_tokens = 0;
  std::optional<TokenId> eos_token_id;  // The tokenizer's.
  bool ignore_eos = false;              // Affects only eos_token_id.
  std::vector<TokenId> stop_token_ids;

  // How many of the likeliest tokens to report beside each generated token, or each prompt token.
  std::optional<int> logprobs;
  std::optional<int> prompt_logprobs;

  bool is_greedy() const;
};

// These throw InvalidRequest, naming the field at fault.
void validate_tokens(std::span<const TokenId> tokens, const char* field, int vocab_size);
void validate(const SamplingParams& params, int vocab_size, int max_logprobs);

}  // namespace tokenmill
