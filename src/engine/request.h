#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/constraint.h"
#include "plan/ids.h"
#include "plan/image_input.h"
#include "sampling/logprobs.h"
#include "sampling/sampling_params.h"

// What goes into the engine and what comes out. It deals in token ids only: text, and so stop
// strings, are the front end's business.
namespace tokenmill {

using RequestId = uint64_t;
using EngineClock = std::chrono::steady_clock;

// A beam's score is its logprob / length^length_penalty, where the length counts the prompt but not
// a token that ends it. The logprobs follow the logit rules; temperature, top_k, top_p and min_p
// play no part.
struct BeamSearchParams {
  int width = 1;
  double length_penalty = 1;
};

// One prompt, which is computed once, and what to make of it. A pooling model ignores the fields
// that steer generation.
struct Request {
  std::vector<TokenId> prompt;
  SamplingParams sampling;
  int64_t priority = 0;    // Lower runs first, under the priority policy.
  std::string cache_salt;  // Only requests with the same salt share cached prefixes.

  int choices = 1;                   // Choice i draws as a request with seed + i would.
  bool reports_likelihoods = false;  // See RequestUpdate.
  // The choices are then the best beams, best first, each in one update when the search ends.
  std::optional<BeamSearchParams> beam_search;
  std::shared_ptr<const Constraint> constraint;

  AdapterId adapter = kNoAdapter;
  std::vector<PromptImage> images;   // In order.
  std::vector<int32_t> token_types;  // For an encoder: one per prompt token, or none if all are 0.
};

enum class FinishReason { stop, length, abort, error };

struct RequestTimings {
  EngineClock::time_point queued;
  std::optional<EngineClock::time_point> first_scheduled;
  std::optional<EngineClock::time_point> first_token;
  std::optional<EngineClock::time_point> last_token;
};

// What one step added to a choice. Its last update, and no other, has a finish reason.
struct RequestUpdate {
  RequestId id = 0;
  int choice = 0;
  std::vector<TokenId> tokens;             // New tokens, the one that ends the request included.
  std::vector<PositionLogprobs> logprobs;  // One per new token, if asked for.
  // One per new token, if asked for: its logprob before any processing, whatever the logprobs mode.
  std::vector<float> likelihoods;
  // In the first update, if asked for: one per prompt token but the first.
  std::vector<PositionLogprobs> prompt_logprobs;
  // From a pooling model, in its only update: one state, or one per prompt token, end to end.
  std::vector<float> pooled;
  int cached_tokens = 0;  // Prompt tokens that came from the prefix cache.
  RequestTimings timings;

  std::optional<FinishReason> finish_reason;
  std::optional<TokenId> stop_token;  // Set when one of stop_token_ids, not EOS, ended it.
  std::string error;                  // With FinishReason::error.
  // Set if the request itself is at fault, as InvalidRequest::field is.
  std::optional<std::string> invalid_field;
};

}  // namespace tokenmill
