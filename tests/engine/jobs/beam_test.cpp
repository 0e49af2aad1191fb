#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "engine/jobs/hash_model.h"
#include "engine/outcome.h"
#include "sampling/plain_sampler.h"

namespace tokenmill {
namespace {

struct Hypothesis {
  std::vector<TokenId> tokens;
  double logprob = 0;
  bool has_stopped = false;
};

void keep_best(std::vector<Hypothesis>& hypotheses, const Request& request, size_t count) {
  const auto score = [&](const Hypothesis& each) {
    const size_t length = request.prompt.size() + each.tokens.size() - (each.has_stopped ? 1 : 0);
    return each.logprob / std::pow(length, request.beam_search->length_penalty);
  };
  std::ranges::sort(hypotheses, std::greater{}, score);
  hypotheses.resize(std::min(hypotheses.size(), count));
}

// As vLLM specifies it: whole sequences, doubles, and every round up to max_tokens.
std::vector<Hypothesis> plain_search(const Request& request, const std::vector<int>& windows) {
  const SamplingParams& params = request.sampling;
  const int width = request.beam_search->width;
  std::vector<Hypothesis> beams(1);
  std::vector<Hypothesis> retired;
  for (int round = 0; round < *params.max_tokens; ++round) {
    std::vector<Hypothesis> next;
    for (const Hypothesis& beam : beams) {
      const auto logits = HashModel::outputs_after(request, beam.tokens, windows);
      const auto logprobs =
          plain::log_softmax(plain::process(logits, params, request.prompt, beam.tokens));
      std::vector<TokenId> best = plain::ranking(logprobs);
      best.resize(2 * width);
      for (const TokenId token : best) {
        Hypothesis longer{beam.tokens, beam.logprob + logprobs[token],
                          (token == params.eos_token_id && !params.ignore_eos) ||
                              std::ranges::count(params.stop_token_ids, token) > 0};
        longer.tokens.push_back(token);
        (longer.has_stopped ? retired : next).push_back(longer);
      }
    }
    keep_best(next, request, width);
    beams = next;
  }
  retired.insert(retired.end(), beams.begin(), beams.end());
  keep_best(retired, request, request.choices);
  return retired;
}

Request any_search(std::mt19937& random) {
  const int width = 1 + static_cast<int>(random() % 4);
  Request request{.prompt = any_prompt(random),
                  .sampling = {.temperature = 0,
                               .max_tokens = 1 + random() % 12,
                               .eos_token_id = 0,
                               .ignore_eos = random() % 3 == 0,
                               .logprobs = 1},
                  .choices = 1 + static_cast<int>(random() % width),
                  .beam_search = {{width, std::array{1., 0., -1., 3., 12.}[random() % 5]}}};
  if (random() % 3 == 0) {
    SamplingParams& params = request.sampling;
    params.repetition_penalty = 1.5;
    params.presence_penalty = 1;
    params.logit_bias = {{7, 3}};
    params.bad_words = {{7, 7}, {8}};
    params.min_tokens = *params.max_tokens / 2;
    params.stop_token_ids = {5};
  }
  return request;
}

void expect_raw_logprobs(const RequestUpdate& outcome, const Request& request,
                         const std::vector<int>& windows) {
  ASSERT_EQ(outcome.logprobs.size(), outcome.tokens.size());
  for (size_t i = 0; i < outcome.tokens.size(); ++i) {
    const auto logits =
        HashModel::outputs_after(request, std::span(outcome.tokens).first(i), windows);
    const auto logprobs = plain::log_softmax({logits.begin(), logits.end()});
    EXPECT_NEAR(outcome.logprobs[i].chosen.logprob, logprobs[outcome.tokens[i]], 1e-5);
    const std::vector<TokenId> order = plain::ranking({logits.begin(), logits.end()});
    EXPECT_EQ(outcome.logprobs[i].top.at(0).token, order[0]);
    EXPECT_EQ(order.at(outcome.logprobs[i].chosen.rank - 1), outcome.tokens[i]);
  }
}

TEST(BeamSearch, AgreesWithAPlainImplementationUnderAnyLoad) {
  std::mt19937 random(3);
  uint64_t preemptions = 0;
  int stops = 0;
  for (int round = 0; round < 60 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    std::vector<Request> requests(6);
    for (Request& request : requests) request = any_search(random);
    const EngineConfig config = any_config(random, requests);
    HashEngine hashed(config);
    const std::vector<RequestUpdate> outcomes = run_all(hashed.engine, requests);
    for (size_t i = 0; const Request& request : requests) {
      for (const Hypothesis& expected : plain_search(request, config.scheduler.windows)) {
        const RequestUpdate& outcome = outcomes[i++];
        EXPECT_EQ(outcome.tokens, expected.tokens);
        EXPECT_EQ(outcome.finish_reason,
                  expected.has_stopped ? FinishReason::stop : FinishReason::length);
        expect_raw_logprobs(outcome, request, config.scheduler.windows);
        stops += expected.has_stopped ? 1 : 0;
      }
    }
    EXPECT_EQ(hashed.engine.statistics().kv_cache_usage, 0);
    preemptions += hashed.engine.statistics().preemptions;
  }
  EXPECT_GT(preemptions, 20);
  EXPECT_GT(stops, 30);
}

TEST(BeamSearch, ComputesARowPerBeamAndEndsOnceNothingCanWin) {
  Request request{.prompt = std::vector<TokenId>(30),
                  .sampling = {.max_tokens = 30},
                  .beam_search = {{.width = 4}}};
  HashEngine whole(roomy_config());
  run_all(whole.engine, {request});
  EXPECT_EQ(whole.engine.statistics().step_tokens, 30 + 4 * 29);

  request.sampling.eos_token_id = 0;
  request.sampling.logit_bias = {{0, 5}};
  HashEngine early(roomy_config());
  EXPECT_EQ(run_all(early.engine, {request})[0].finish_reason, FinishReason::stop);
  EXPECT_LT(early.engine.statistics().step_tokens, 30 + 4 * 5);
}

TEST(BeamSearch, SaysSoIfTheRulesLeaveTooFewBeams) {
  HashEngine hashed(roomy_config());
  const Request request{.prompt = {1},
                        .sampling = {.allowed_token_ids = {{3}}, .max_tokens = 4},
                        .choices = 2,
                        .beam_search = {{.width = 2}}};
  for (const RequestUpdate& outcome : run_all(hashed.engine, {request})) {
    EXPECT_EQ(outcome.invalid_field, "n");
    EXPECT_EQ(outcome.error, "The request's rules leave only 1 of the 2 beams asked for.");
  }
}

TEST(BeamSearch, AnAbortEndsEveryChoiceAndFreesEveryBeam) {
  HashEngine hashed(roomy_config());
  hashed.engine.add(0, {.prompt = {1}, .choices = 2, .beam_search = {{.width = 4}}});
  for (int step = 0; step < 5; ++step) EXPECT_TRUE(hashed.engine.step().empty());
  EXPECT_EQ(hashed.engine.abort(0).size(), 2);
  EXPECT_EQ(hashed.engine.statistics().kv_cache_usage, 0);
}

}  // namespace
}  // namespace tokenmill
