#pragma once

#include <vector>

#include "base/json_fwd.h"
#include "frontend/generation_request.h"

namespace tokenmill::openai {

// For each position {token, logprob, bytes, top_logprobs}.
Json chat_logprobs_json(const std::vector<ScoredPosition>& positions);

}  // namespace tokenmill::openai
