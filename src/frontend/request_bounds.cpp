#include "frontend/request_bounds.h"

#include <span>
#include <vector>

#include "base/error.h"

namespace tokenmill {
namespace {

// Stops and bad words are matched on every token.
constexpr size_t kMaxStops = 256;
constexpr size_t kMaxBadWords = 4096;
constexpr size_t kMaxPhraseBytes = 1024;
constexpr size_t kMaxSaltBytes = 1024;
constexpr int64_t kMaxCopiedBytes = int64_t{32} << 20;

// Each takes a few hundred bytes while the reply is written.
constexpr double kMaxLogprobs = 4e6;

int64_t count_sequences(const GenerationRequest& request) {
  return std::ssize(request.prompts) * request.width();
}

void check_phrases(const std::vector<std::string>& phrases, size_t most, int64_t sequences,
                   const char* field) {
  if (phrases.size() > most) {
    throw InvalidRequest(field, "'{}' may hold at most {} strings.", field, most);
  }
  size_t bytes = 0;
  for (const std::string& phrase : phrases) {
    if (phrase.empty() || phrase.size() > kMaxPhraseBytes) {
      throw InvalidRequest(field, "A '{}' string must have from 1 to {} bytes.", field,
                           kMaxPhraseBytes);
    }
    bytes += phrase.size();
  }
  check_copies(bytes, sequences, field);
}

}  // namespace

void check_copies(size_t bytes, int64_t sequences, const std::string& field) {
  if (static_cast<int64_t>(bytes) * sequences <= kMaxCopiedBytes) return;
  throw InvalidRequest(field,
                       "'{}' is too large for {} sequences: each needs {} bytes of it, and all "
                       "together may have {}. Please split the request.",
                       field, sequences, bytes, kMaxCopiedBytes);
}

void check_salt(const std::string& salt) {
  if (salt.size() <= kMaxSaltBytes) return;
  throw InvalidRequest("cache_salt", "'cache_salt' may have at most {} bytes.", kMaxSaltBytes);
}

void check_setting_sizes(const GenerationRequest& request) {
  check_salt(request.cache_salt);
  const int64_t sequences = count_sequences(request);
  check_phrases(request.text.stop, kMaxStops, sequences, "stop");
  check_phrases(request.bad_words, kMaxBadWords, sequences, "bad_words");
  const auto check_list = [sequences](const auto& list, const char* field) {
    check_copies(std::span(list).size_bytes(), sequences, field);
  };
  const SamplingParams& sampling = request.sampling;
  check_list(sampling.logit_bias, "logit_bias");
  check_list(sampling.stop_token_ids, "stop_token_ids");
  if (sampling.allowed_token_ids) check_list(*sampling.allowed_token_ids, "allowed_token_ids");
}

void check_logprob_count(const GenerationRequest& request, int64_t most_tokens, int vocab_size) {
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
  if (total <= kMaxLogprobs) return;
  throw InvalidRequest(sampling.logprobs ? request.fields.logprobs : "prompt_logprobs",
                       "The reply could hold {:.0f} logprobs, and the limit is {:.0f}. Please ask "
                       "for fewer, set a lower '{}', or split the request.",
                       total, kMaxLogprobs, request.fields.max_tokens);
}

}  // namespace tokenmill
