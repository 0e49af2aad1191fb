#include "frontend/request_bounds.h"

#include <span>
#include <vector>

#include "base/error.h"

namespace tokenmill {
namespace {

constexpr size_t kMaxSaltBytes = 1024;

int64_t count_sequences(const GenerationRequest& request) {
  return std::ssize(request.prompts) * request.width();
}

// Stops and bad words are matched on every token. Returns their bytes.
size_t check_phrases(const std::vector<std::string>& phrases, const char* field, int most,
                     const char* flag, int most_bytes) {
  if (std::ssize(phrases) > most) {
    throw InvalidRequest(field, "'{}' may hold at most {} strings ({}).", field, most, flag);
  }
  size_t bytes = 0;
  for (const std::string& phrase : phrases) {
    if (phrase.empty() || std::ssize(phrase) > most_bytes) {
      throw InvalidRequest(field,
                           "A '{}' string must have from 1 to {} bytes (--max-phrase-bytes).",
                           field, most_bytes);
    }
    bytes += phrase.size();
  }
  return bytes;
}

}  // namespace

void check_copies(size_t bytes, int64_t sequences, const std::string& field,
                  const FrontendOptions& limits) {
  if (static_cast<int64_t>(bytes) * sequences <= limits.max_copied_bytes) return;
  throw InvalidRequest(field,
                       "'{}' is too large for {} sequences: each needs {} bytes of it, and all "
                       "together may have {} (--max-copied-bytes). Please split the request.",
                       field, sequences, bytes, limits.max_copied_bytes);
}

void check_salt(const std::string& salt) {
  if (salt.size() <= kMaxSaltBytes) return;
  throw InvalidRequest("cache_salt", "'cache_salt' may have at most {} bytes.", kMaxSaltBytes);
}

void check_setting_sizes(const GenerationRequest& request, const FrontendOptions& limits) {
  check_salt(request.cache_salt);
  const int64_t sequences = count_sequences(request);
  const auto check_strings = [&](const auto& list, const char* field, int most, const char* flag) {
    const size_t bytes = check_phrases(list, field, most, flag, limits.max_phrase_bytes);
    check_copies(bytes, sequences, field, limits);
  };
  check_strings(request.text.stop, "stop", limits.max_stop_strings, "--max-stop-strings");
  check_strings(request.bad_words, "bad_words", limits.max_bad_words, "--max-bad-words");
  const auto check_list = [&](const auto& list, const char* field) {
    check_copies(std::span(list).size_bytes(), sequences, field, limits);
  };
  const SamplingParams& sampling = request.sampling;
  check_list(sampling.logit_bias, "logit_bias");
  check_list(sampling.stop_token_ids, "stop_token_ids");
  if (sampling.allowed_token_ids) check_list(*sampling.allowed_token_ids, "allowed_token_ids");
}

// Each takes a few hundred bytes while the reply is written.
void check_logprob_count(const GenerationRequest& request, int64_t most_tokens, int vocab_size,
                         const FrontendOptions& limits) {
  // One sequence is bounded by --max-model-len and --max-logprobs, and cannot be split.
  if (count_sequences(request) == 1) return;
  const auto count = [&](int64_t tokens, std::optional<int> top) {
    const double per_token = top ? 1 + (top == kAllLogprobs ? vocab_size : *top) : 0;
    return per_token * static_cast<double>(tokens) * request.width();
  };
  int64_t prompt_tokens = 0;
  for (const Prompt& prompt : request.prompts) prompt_tokens += std::ssize(prompt.tokens);
  const SamplingParams& sampling = request.sampling;
  const double total =
      count(most_tokens, sampling.logprobs) + count(prompt_tokens, sampling.prompt_logprobs);
  if (total <= static_cast<double>(limits.max_reply_logprobs)) return;
  throw InvalidRequest(
      sampling.logprobs ? request.fields.logprobs : "prompt_logprobs",
      "The reply could hold {:.0f} logprobs, and the limit is {} (--max-reply-logprobs). Please "
      "ask for fewer, set a lower '{}', or split the request.",
      total, limits.max_reply_logprobs, request.fields.max_tokens);
}

}  // namespace tokenmill
