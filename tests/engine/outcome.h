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
  prepend(outcome.likelihoods, update.likelihoods);
  prepend(outcome.prompt_logprobs, update.prompt_logprobs);
  outcome = std::move(update);
}

// Adds the requests at once and steps until all have ended. Returns their choices, end to end.
inline std::vector<RequestUpdate> run_all(Engine& engine, const std::vector<Request>& requests) {
  std::vector<size_t> starts = {0};
  for (size_t id = 0; id < requests.size(); ++id) {
    engine.add(id, requests[id]);
    starts.push_back(starts.back() + requests[id].choices);
  }
  std::vector<RequestUpdate> outcomes(starts.back());
  while (engine.has_unfinished_requests()) {
    for (RequestUpdate& update : engine.step()) {
      RequestUpdate& outcome = outcomes.at(starts.at(update.id) + update.choice);
      merge(outcome, std::move(update));
    }
  }
  return outcomes;
}

inline void expect_same(const RequestUpdate& outcome, const RequestUpdate& expected) {
  EXPECT_EQ(outcome.tokens, expected.tokens);
  EXPECT_TRUE(outcome.logprobs == expected.logprobs);
  EXPECT_TRUE(outcome.prompt_logprobs == expected.prompt_logprobs);
  EXPECT_EQ(outcome.likelihoods, expected.likelihoods);
  EXPECT_EQ(outcome.pooled, expected.pooled);
  EXPECT_EQ(outcome.finish_reason, expected.finish_reason);
}

}  // namespace tokenmill
