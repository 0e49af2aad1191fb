// The engine with each drafter, on the fake model that counts upward.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>

#include "engine/drafting/model_drafter.h"
#include "engine/drafting/ngram_drafter.h"
#include "engine/fake_model.h"
#include "engine/outcome.h"

namespace tokenmill {
namespace {

using testing::Each;
using testing::ElementsAre;

std::vector<TokenId> count(TokenId first, TokenId last) {
  std::vector<TokenId> tokens(last + 1 - first);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

// The n-grams of this prompt foretell the output as far as `last`.
Request repeat(TokenId last, int max_tokens) {
  Request request = greedy(count(1, last), max_tokens);
  request.prompt.push_back(1);
  return request;
}

std::unique_ptr<Worker> worker_of(std::unique_ptr<Model> model = std::make_unique<FakeModel>()) {
  return std::make_unique<LocalWorker>(nullptr, std::move(model), std::make_unique<FakeCache>());
}

class NanWorker final : public Worker {
 public:
  void submit(const StepPlan& plan) override { rows_ = plan.logit_rows.size(); }
  void collect(const LogitsReader& read) override {
    std::vector<float> logits(rows_ * FakeModel::kVocabulary, NAN);
    read(0, logits);
  }
  void release(std::span<const PageId> /*pages*/) override {}
  void load_adapter(AdapterId /*id*/, const std::filesystem::path& /*folder*/,
                    int /*max_rank*/) override {}
  void unload_adapter(AdapterId /*id*/) override {}

 private:
  size_t rows_ = 0;
};

class Speculation : public testing::Test {
 protected:
  Speculation() { config.speculation = {.max_tokens = 4, .adaptive = false}; }

  // Also expects the outcomes to be those of an engine that does not speculate.
  std::vector<RequestUpdate> run(const std::vector<Request>& requests,
                                 std::unique_ptr<Drafter> drafter = make_ngram_drafter(1, 4)) {
    Engine engine(config, worker_of(), pool, std::move(drafter));
    const std::vector<RequestUpdate> outcomes = run_all(engine, requests);
    counts = engine.statistics();

    FakeEngine plain(config);
    for (size_t i = 0; const RequestUpdate& expected : run_all(plain.engine, requests)) {
      expect_same(outcomes[i++], expected);
    }
    EXPECT_EQ(counts.generation_tokens, plain.engine.statistics().generation_tokens);
    EXPECT_EQ(counts.kv_cache_usage, 0);
    return outcomes;
  }

  EngineConfig config = fake_config();
  ThreadPool pool{2};
  EngineStatistics counts;
};

TEST_F(Speculation, CountsDraftsAndStopsAtMaxTokens) {
  // 2 comes from the prompt. Then the drafts are 3 4 5 6, and 8 9 1, of which 1 is wrong.
  EXPECT_EQ(run({repeat(9, 10)})[0].tokens, count(2, 11));
  EXPECT_EQ(counts.drafts, 2);
  EXPECT_EQ(counts.draft_tokens, 7);
  EXPECT_THAT(counts.accepted_draft_tokens, ElementsAre(2, 2, 1, 1));
}

TEST_F(Speculation, NothingFollowsAnEndWithinADraft) {
  Request request = repeat(20, 15);
  request.sampling.eos_token_id = 4;
  EXPECT_THAT(run({request})[0].tokens, ElementsAre(2, 3, 4));
  EXPECT_THAT(counts.accepted_draft_tokens, ElementsAre(1, 0, 0, 0));

  request.sampling.min_tokens = 3;
  EXPECT_THAT(run({request})[0].tokens, ElementsAre(2, 3, 0, 1, 2, 3, 4));
}

TEST_F(Speculation, AWrongGuessWithNanLogitsFailsNothing) {
  const Request request = greedy({1, 2, FakeModel::kNanToken, 1}, 6);
  EXPECT_EQ(run({request})[0].tokens, count(2, 7));
  EXPECT_GT(counts.drafts, 0);
}

TEST_F(Speculation, DraftsSpanSlicesOfLogitsAndEndAtTheContext) {
  config.speculation.max_tokens = 40;
  Request request = repeat(48, 207);
  request.sampling.logprobs = 2;
  request.sampling.frequency_penalty = 0.5;
  run({request, request, request});
  EXPECT_GT(counts.accepted_draft_tokens.back(), 3);
}

TEST_F(Speculation, KeepsToItsLimits) {
  config.speculation.max_sequences = 1;
  run({repeat(20, 10), repeat(20, 10)});
  EXPECT_EQ(counts.drafts, 0);

  config.speculation.max_length = 25;
  run({repeat(20, 10)});
  EXPECT_EQ(counts.draft_tokens, 2);
}

TEST_F(Speculation, NgramsThatKeepFailingAreNoLongerDrafted) {
  config.speculation.adaptive = true;
  // So hot that the output is noise, in which short matches abound and mean nothing.
  std::vector<Request> requests;
  requests.reserve(10);
  for (int i = 0; i < 10; ++i) {
    requests.push_back({count(1, 48), {.temperature = 10, .seed = i, .max_tokens = 200}});
  }
  config.scheduler.max_sequences = 1;
  run(requests);
  EXPECT_GT(counts.drafts, 0);
  EXPECT_LT(counts.draft_tokens, counts.generation_tokens / 2);
}

TEST_F(Speculation, ADraftModelPicksWithTheTargetsDraw) {
  const Request request{{1, 2}, {.temperature = 2, .seed = 5, .max_tokens = 51}};
  run({request}, std::make_unique<ModelDrafter>(config, worker_of(), pool));
  EXPECT_EQ(counts.drafts, 10);
  EXPECT_THAT(counts.accepted_draft_tokens, Each(10));
}

TEST_F(Speculation, ADraftModelsNanFailsNothing) {
  auto drafter = std::make_unique<ModelDrafter>(config, std::make_unique<NanWorker>(), pool);
  EXPECT_EQ(run({repeat(9, 10)}, std::move(drafter))[0].tokens, count(2, 11));
  EXPECT_EQ(counts.drafts, 0);
}

}  // namespace
}  // namespace tokenmill
