#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "engine/options/options.h"
#include "frontend/generation_request.h"

// These keep a small request from asking for a great deal of memory. They throw InvalidRequest.
namespace tokenmill {

// For `bytes` of `field` that each of a request's sequences gets a copy of.
void check_copies(size_t bytes, int64_t sequences, const std::string& field,
                  const FrontendOptions& limits);

void check_salt(const std::string& salt);

// The stops, the bad words, the salt and the lists of token ids.
void check_setting_sizes(const GenerationRequest& request, const FrontendOptions& limits);

// `most_tokens` is what one choice of each prompt may generate, added up.
void check_logprob_count(const GenerationRequest& request, int64_t most_tokens, int vocab_size,
                         const FrontendOptions& limits);

}  // namespace tokenmill
