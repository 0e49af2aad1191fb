#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "plan/ids.h"
#include "sampling/logprobs.h"
#include "sampling/sampling_params.h"

// What goes into the engine and what comes out. It deals in token ids only: text, and so stop
// strings, are the front end's business.
namespace tokenmill {

using RequestId = uint64_t;
using EngineClock = std::chrono::steady_clock;

// One sequence to generate.
struct Request {
  std::vector<TokenId> prompt;
  SamplingParams sampling;
  int choice_index = 0;    // Choices with one seed draw different tokens.
  int64_t priority = 0;    // Lower runs first, under the priority policy.
  std::string cache_salt;  // Only requests with the same salt share cached prefixes.
};

enum class FinishReason { stop, length, abort, error };

struct RequestTimings {
  EngineClock::time_point queued;
  std::optional<EngineClock::time_point> first_scheduled;
  std::optional<EngineClock::time_point> first_token;
  std::optional<EngineClock::time_point> last_token;
};

// What one step added to a request. The last update, and no other, has a finish reason.
struct RequestUpdate {
  RequestId id = 0;
  std::vector<TokenId> tokens;             // New tokens, the one that ends the request included.
  std::vector<PositionLogprobs> logprobs;  // One per new token, if asked for.
  // In the first update, if asked for: one per prompt token but the first.
  std::vector<PositionLogprobs> prompt_logprobs;
  int cached_tokens = 0;  // Prompt tokens that came from the prefix cache.
  RequestTimings timings;

  std::optional<FinishReason> finish_reason;
  std::optional<TokenId> stop_token;  // Set when one of stop_token_ids, not EOS, ended it.
  std::string error;                  // With FinishReason::error.
};

}  // namespace tokenmill
