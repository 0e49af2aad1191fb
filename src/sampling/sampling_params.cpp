#include "sampling/sampling_params.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "base/error.h"

namespace tokenmill {
namespace {

// vLLM's threshold.
constexpr double kGreedyTemperature = 1e-5;

template <class Value>
void require(bool holds, const char* field, const char* rule, Value value) {
  if (!holds) throw InvalidRequest(field, "{} must be {}, got {}.", field, rule, value);
}

// Each condition is written so that NaN fails it.
void validate_ranges(const SamplingParams& params) {
  require(params.temperature >= 0 && std::isfinite(params.temperature), "temperature",
          "finite and non-negative", params.temperature);
  require(params.top_p > 0 && params.top_p <= 1, "top_p", "in (0, 1]", params.top_p);
  require(params.top_k >= -1, "top_k", "0 or -1 (off), or at least 1", params.top_k);
  require(params.min_p >= 0 && params.min_p <= 1, "min_p", "in [0, 1]", params.min_p);
  require(std::abs(params.presence_penalty) <= 2, "presence_penalty", "in [-2, 2]",
          params.presence_penalty);
  require(std::abs(params.frequency_penalty) <= 2, "frequency_penalty", "in [-2, 2]",
          params.frequency_penalty);
  require(params.repetition_penalty > 0 && std::isfinite(params.repetition_penalty),
          "repetition_penalty", "finite and greater than zero", params.repetition_penalty);
  require(params.max_tokens.value_or(0) >= 0, "max_tokens", "non-negative",
          params.max_tokens.value_or(0));
  require(params.min_tokens >= 0, "min_tokens", "non-negative", params.min_tokens);
  if (params.max_tokens && params.min_tokens > *params.max_tokens) {
    throw InvalidRequest("min_tokens", "min_tokens must be at most max_tokens={}, got {}.",
                         *params.max_tokens, params.min_tokens);
  }
}

void validate_logprob_count(std::optional<int> count, const char* field, int vocab_size, int cap) {
  if (!count) return;
  require(*count >= kAllLogprobs, field, "non-negative or -1", *count);
  const int wanted = *count == kAllLogprobs ? vocab_size : *count;
  if (cap != kAllLogprobs && wanted > cap) {
    throw InvalidRequest(field,
                         "Requested {} of {}, which is greater than max allowed: {} (see "
                         "--max-logprobs).",
                         field, wanted, cap);
  }
}

void validate_allowed_tokens(const SamplingParams& params, int vocab_size) {
  const std::vector<TokenId>& allowed = *params.allowed_token_ids;
  if (allowed.empty()) throw InvalidRequest("allowed_token_ids", "allowed_token_ids is empty.");
  validate_tokens(allowed, "allowed_token_ids", vocab_size);
  if (params.min_tokens == 0) return;
  std::unordered_set<TokenId> banned(params.stop_token_ids.begin(), params.stop_token_ids.end());
  if (params.eos_token_id) banned.insert(*params.eos_token_id);
  if (std::ranges::all_of(allowed, [&](TokenId token) { return banned.contains(token); })) {
    throw InvalidRequest("allowed_token_ids",
                         "allowed_token_ids holds only stop tokens, which min_tokens rules out.");
  }
}

}  // namespace

bool SamplingParams::is_greedy() const { return temperature < kGreedyTemperature; }

void validate_tokens(std::span<const TokenId> tokens, const char* field, int vocab_size) {
  for (const TokenId token : tokens) {
    if (token >= 0 && token < vocab_size) continue;
    throw InvalidRequest(field, "Token id {} in {} is out of vocabulary: ids run from 0 to {}.",
                         token, field, vocab_size - 1);
  }
}

void validate(const SamplingParams& params, int vocab_size, int max_logprobs) {
  validate_ranges(params);
  validate_logprob_count(params.logprobs, "logprobs", vocab_size, max_logprobs);
  validate_logprob_count(params.prompt_logprobs, "prompt_logprobs", vocab_size, max_logprobs);
  validate_tokens(params.stop_token_ids, "stop_token_ids", vocab_size);
  if (params.eos_token_id) validate_tokens({&*params.eos_token_id, 1}, "eos_token_id", vocab_size);
  for (const LogitBias& entry : params.logit_bias) {
    validate_tokens({&entry.token, 1}, "logit_bias", vocab_size);
    require(!std::isnan(entry.bias), "logit_bias", "a number", entry.bias);
  }
  for (const std::vector<TokenId>& word : params.bad_words) {
    if (word.empty()) throw InvalidRequest("bad_words", "A word in bad_words has no tokens.");
    validate_tokens(word, "bad_words", vocab_size);
  }
  if (params.allowed_token_ids) validate_allowed_tokens(params, vocab_size);
}

}  // namespace tokenmill
