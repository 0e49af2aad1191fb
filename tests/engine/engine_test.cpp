#include "engine/engine.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <thread>

#include "engine/fake_model.h"
#include "engine/outcome.h"

namespace tokenmill {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

RequestUpdate run_one(const Request& request, const EngineConfig& config = fake_config()) {
  FakeEngine fake(config);
  return run_all(fake.engine, {request})[0];
}

std::string refusal(const Request& request) {
  try {
    FakeEngine().engine.validate(request);
    return "";
  } catch (const InvalidRequest& error) {
    return error.field() + ": " + error.what();
  }
}

TEST(Engine, EndsAtMaxTokensOrAtTheContextLength) {
  const RequestUpdate outcome = run_one(greedy({1, 2}, 3));
  EXPECT_THAT(outcome.tokens, ElementsAre(3, 4, 5));
  EXPECT_EQ(outcome.finish_reason, FinishReason::length);
  const RequestTimings& timings = outcome.timings;
  EXPECT_TRUE(timings.queued <= timings.first_scheduled &&
              timings.first_scheduled <= timings.first_token &&
              timings.first_token < timings.last_token);
  EXPECT_EQ(run_one(greedy({1, 2}, std::nullopt)).tokens.size(), 254);
}

TEST(Engine, EndsAtEosOrAStopToken) {
  Request request = greedy({1}, 9);
  request.sampling.eos_token_id = 3;
  request.sampling.stop_token_ids = {5};
  RequestUpdate outcome = run_one(request);
  EXPECT_THAT(outcome.tokens, ElementsAre(2, 3));
  EXPECT_EQ(outcome.finish_reason, FinishReason::stop);
  EXPECT_EQ(outcome.stop_token, std::nullopt);

  request.sampling.min_tokens = 2;
  EXPECT_THAT(run_one(request).tokens, ElementsAre(2, 0, 1, 2, 3));

  request.sampling.min_tokens = 0;
  request.sampling.ignore_eos = true;
  outcome = run_one(request);
  EXPECT_THAT(outcome.tokens, ElementsAre(2, 3, 4, 5));
  EXPECT_EQ(outcome.stop_token, 5);
}

TEST(Engine, ScoresAPromptAcrossChunksAndSlicesWithoutGenerating) {
  Request request = greedy({}, 0);
  request.sampling.prompt_logprobs = 1;
  for (int i = 0; i < 256; ++i) request.prompt.push_back(i % 7);
  const RequestUpdate outcome = run_one(request);
  EXPECT_TRUE(outcome.tokens.empty());
  EXPECT_EQ(outcome.finish_reason, FinishReason::length);
  ASSERT_EQ(outcome.prompt_logprobs.size(), 255);
  const double log_total = std::log(std::exp(5.0) + 48);
  for (int position = 1; position < 256; ++position) {
    const PositionLogprobs& entry = outcome.prompt_logprobs[position - 1];
    const bool favoured = position % 7 != 0;
    EXPECT_EQ(entry.chosen.token, request.prompt[position]);
    EXPECT_EQ(entry.chosen.rank, favoured ? 1 : 2);
    EXPECT_NEAR(entry.chosen.logprob, (favoured ? 5 : 0) - log_total, 1e-5);
    EXPECT_EQ(entry.top.at(0).token, request.prompt[position - 1] + 1);
  }
}

TEST(Engine, NanLogitsFailOnlyTheirRequest) {
  Request scored = greedy({1, FakeModel::kNanToken, 1, 1}, 2);
  scored.sampling.prompt_logprobs = 0;
  FakeEngine fake;
  const auto outcomes =
      run_all(fake.engine, {greedy({FakeModel::kNanToken}, 2), scored, greedy({1}, 2)});
  for (const int id : {0, 1}) {
    EXPECT_EQ(outcomes[id].finish_reason, FinishReason::error);
    EXPECT_THAT(outcomes[id].error, HasSubstr("NaN"));
    EXPECT_TRUE(outcomes[id].tokens.empty());
  }
  EXPECT_THAT(outcomes[2].tokens, ElementsAre(2, 3));
  EXPECT_EQ(fake.engine.statistics().kv_cache_usage, 0);
}

TEST(Engine, RefusesWhatCanNeverRun) {
  EXPECT_THAT(refusal(greedy({}, 1)), HasSubstr("prompt: The prompt cannot be empty"));
  EXPECT_THAT(refusal(greedy({-7}, 1)), HasSubstr("prompt: Token id -7"));
  EXPECT_THAT(refusal(greedy({50}, 1)), HasSubstr("prompt: Token id 50"));
  EXPECT_EQ(refusal(greedy(std::vector<TokenId>(200), 56)), "");
  EXPECT_EQ(refusal(greedy(std::vector<TokenId>(200), 57)),
            "max_tokens: This model's maximum context length is 256 tokens. However, you requested "
            "257 tokens (200 in the prompt, 57 for the completion).");
  EXPECT_THAT(refusal(greedy({1}, INT32_MAX)), HasSubstr("2147483648 tokens"));
  EXPECT_THAT(refusal(greedy(std::vector<TokenId>(256), std::nullopt)), HasSubstr("prompt: This"));
  EXPECT_THAT(refusal({{1}, {.min_tokens = 256}}), HasSubstr("min_tokens: This"));
  EXPECT_THAT(refusal({{1}, {.bad_words = {{1, 50}}}}), HasSubstr("bad_words: Token id 50"));
  EXPECT_THAT(refusal({{1}, {.bad_words = {{1}, {}}}}), HasSubstr("bad_words: A word"));
  EXPECT_THAT(refusal({.prompt = {1}, .choices = 0}), HasSubstr("n: n must"));
}

TEST(Engine, RefusesABeamSearchThatCanNeverRun) {
  const auto search = [](int choices, BeamSearchParams params, int max_tokens) {
    Request request = greedy(std::vector<TokenId>(64), max_tokens);
    request.choices = choices;
    request.beam_search = params;
    return refusal(request);
  };
  // Of 64 pages, the prompt takes 4.
  EXPECT_EQ(search(1, {10}, 97), "");
  EXPECT_THAT(
      search(1, {10}, 98),
      HasSubstr(
          "best_of: A search with 10 beams of 98 tokens after a prompt of 64 needs 74 pages"));
  EXPECT_THAT(search(10, {10}, 98), testing::StartsWith("n: A search"));
  EXPECT_THAT(search(3, {2}, 9), HasSubstr("best_of must be at least n=3"));
  EXPECT_THAT(search(1, {257}, 1), HasSubstr("at most 256"));
  EXPECT_THAT(search(1, {2, NAN}, 9), HasSubstr("length_penalty: "));
  EXPECT_THAT(search(1, {2}, 0), HasSubstr("max_tokens: "));
}

TEST(Engine, SeedsComeFromTheRequestOrElseFromTheEngine) {
  const auto sampled = [](std::optional<int64_t> seed) {
    return Request{{1}, {.temperature = 5, .seed = seed, .max_tokens = 20}};
  };
  EXPECT_EQ(run_one(sampled(0)).tokens, run_one(sampled(0)).tokens);
  EXPECT_NE(run_one(sampled(0)).tokens, run_one(sampled(int64_t{1} << 40)).tokens);
  EXPECT_NE(run_one(sampled(-1)).tokens, run_one(sampled(-1)).tokens);

  EngineConfig config = fake_config();
  config.seed = 3;
  FakeEngine seeded(config);
  const auto pair = run_all(seeded.engine, {sampled({}), sampled({})});
  EXPECT_NE(pair[0].tokens, pair[1].tokens);
  EXPECT_EQ(pair[0].tokens, run_one(sampled({}), config).tokens);
}

TEST(Engine, AbortFreesARequestInAnyState) {
  FakeEngine fake;
  fake.engine.add(0, greedy({1}, 99));
  fake.engine.add(1, greedy(std::vector<TokenId>(200), 9));
  fake.engine.add(2, greedy({1}, 99));
  fake.engine.step();
  EXPECT_EQ(fake.engine.statistics().running_requests, 2);
  EXPECT_EQ(fake.engine.statistics().waiting_requests, 1);
  EXPECT_EQ(fake.engine.statistics().kv_cache_usage, 14.0 / 64);
  for (const RequestId id : {0, 1, 2}) {
    EXPECT_EQ(fake.engine.abort(id).at(0).finish_reason, FinishReason::abort);
    EXPECT_TRUE(fake.engine.abort(id).empty());
  }
  EXPECT_FALSE(fake.engine.has_unfinished_requests());
  EXPECT_EQ(fake.engine.statistics().kv_cache_usage, 0);
}

TEST(Engine, CountsTokensAndGivesIdlePagesBack) {
  EngineConfig config = fake_config();
  config.scheduler.max_idle_pages = 2;
  FakeEngine fake(config);
  const Request request = greedy(std::vector<TokenId>(70), 3);
  run_all(fake.engine, {request});
  EXPECT_THAT(fake.cache.released, testing::UnorderedElementsAre(2, 3, 4));
  EXPECT_EQ(run_all(fake.engine, {request})[0].cached_tokens, 32);

  const EngineStatistics statistics = fake.engine.statistics();
  EXPECT_EQ(statistics.prompt_tokens, 140);
  EXPECT_EQ(statistics.generation_tokens, 6);
  EXPECT_EQ(statistics.prefix_cache_queries, 140);
  EXPECT_EQ(statistics.prefix_cache_hits, 32);
  EXPECT_EQ(statistics.step_tokens, 70 + 38 + 4);
  EXPECT_THAT(statistics.steps_by_tokens, ElementsAre(4, 0, 0, 0, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0));
}

TEST(Engine, AfterASlowStepPromptsYieldToRunningStreams) {
  FakeEngine fake;
  std::vector<size_t> rows;
  fake.model.on_forward = [&](const StepPlan& plan) {
    if (rows.empty()) std::this_thread::sleep_for(2 * StepPacer::kTargetTime);
    rows.push_back(plan.tokens.size());
  };
  run_all(fake.engine, {greedy({1}, 9), greedy(std::vector<TokenId>(250), 1)});
  EXPECT_EQ(rows.at(0), 100);
  EXPECT_EQ(rows.at(1), 1 + StepPacer::kMinPromptRows);
}

}  // namespace
}  // namespace tokenmill
