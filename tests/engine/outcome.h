#pragma once

#include <gtest/gtest.h>

#include <utility>
#include <vector>

#include "engine/engine.h"

namespace tokenmill {

// Folds a request's next update into all that it has reported so far.
inline void merge(RequestUpdate& outcome, RequestUpdate update) {
  EXPECT_FALSE(outcome.finish_reason) << "an update came after the last one";
  const auto prepend = [](const auto& earlier, auto& later) {
    later.insert(later.begin(), earlier.begin(), earlier.end());
  };
  prepend(outcome.tokens, update.tokens);
  prepend(outcome.logprobs, update.logprobs);
  prepend(outcome.prompt_logprobs, update.prompt_logprobs);
  outcome = std::move(update);
}

// Adds the requests at once and steps until all have ended.
inline std::vector<RequestUpdate> run_all(Engine& engine, const std::vector<Request>& requests) {
  for (size_t id = 0; id < requests.size(); ++id) engine.add(id, requests[id]);
  std::vector<RequestUpdate> outcomes(requests.size());
  while (engine.has_unfinished_requests()) {
    for (RequestUpdate& update : engine.step()) {
      RequestUpdate& outcome = outcomes.at(update.id);
      merge(outcome, std::move(update));
    }
  }
  return outcomes;
}

}  // namespace tokenmill
