#include <gmock/gmock.h>

#include "engine/drafting/ngram_drafter.h"
#include "engine/jobs/hash_model.h"
#include "engine/outcome.h"

// Several steps in flight. The other tests' random configs have them too.
namespace tokenmill {
namespace {

EngineConfig pipeline_of(int stages) {
  EngineConfig config = roomy_config();
  config.scheduler.steps_in_flight = stages;
  return config;
}

TEST(Pipeline, KeepsEveryStageBusyWithAnEqualShareOfTheSequences) {
  const EngineConfig config = pipeline_of(3);
  auto owned = std::make_unique<HashModel>(config.scheduler);
  const HashModel& model = *owned;
  ThreadPool pool(1);
  Engine engine(config, std::move(owned), pool);
  for (RequestId id = 0; id < 12; ++id)
    engine.add(id, {.prompt = {1, 2}, .sampling = {.max_tokens = 50}});
  for (int step = 0; step < 6; ++step) engine.step();
  for (int step = 0; step < 9; ++step) {
    EXPECT_EQ(engine.step().size(), 4);
    EXPECT_EQ(model.uncollected_steps(), 2);
  }
}

TEST(Pipeline, RunsTheChunksOfOnePromptAtOnce) {
  EngineConfig config = pipeline_of(3);
  config.scheduler.max_sequences = config.scheduler.max_step_rows = 10;
  auto owned = std::make_unique<HashModel>(config.scheduler);
  const HashModel& model = *owned;
  ThreadPool pool(1);
  Engine engine(config, std::move(owned), pool);
  engine.add(0, {.prompt = std::vector<TokenId>(50), .sampling = {.max_tokens = 1}});
  engine.step();
  EXPECT_EQ(model.uncollected_steps(), 2);
  engine.abort(0);
  EXPECT_EQ(model.uncollected_steps(), 0);
}

TEST(Pipeline, AbortsAndArrivalsAtAnyTimeLeaveTheOtherAnswersAsTheyWere) {
  std::mt19937 random(1);
  int compared = 0;
  for (int round = 0; round < 60 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    std::vector<Request> requests(10);
    for (Request& request : requests) {
      request = {
          .prompt = any_prompt(random),
          .sampling = {.seed = random() % 100, .max_tokens = 1 + random() % 18, .logprobs = 1},
          .priority = static_cast<int64_t>(random() % 3)};
      if (random() % 4 == 0) request.sampling.prompt_logprobs = 1;
    }
    EngineConfig config = any_config(random, requests);
    config.scheduler.steps_in_flight = 2 + round % 3;
    config.scheduler.by_priority = round % 2 == 0;
    config.speculation = {.max_tokens = 3, .adaptive = false};
    HashEngine piped(config, make_ngram_drafter(1, 2));

    std::vector<RequestUpdate> outcomes(requests.size());
    for (size_t added = 0; added < requests.size() || piped.engine.has_unfinished_requests();) {
      if (added < requests.size() && random() % 3 == 0) {
        piped.engine.add(added, requests[added]);
        ++added;
      }
      const bool aborts = random() % 15 == 0;
      for (const RequestUpdate& update :
           aborts ? piped.engine.abort(random() % requests.size()) : piped.engine.step()) {
        merge(outcomes.at(update.id), update);
      }
    }
    EXPECT_EQ(piped.engine.statistics().kv_cache_usage, 0);
    for (size_t id = 0; id < requests.size(); ++id) {
      if (outcomes[id].finish_reason == FinishReason::abort) continue;
      HashEngine alone(roomy_config(config.scheduler.windows));
      expect_same(outcomes[id], run_all(alone.engine, {requests[id]}).front());
      ++compared;
    }
  }
  EXPECT_GT(compared, 300);
}

TEST(Pipeline, AnAdapterOutlastsTheStepsOfItsAbortedRequest) {
  HashEngine piped(pipeline_of(2));
  const AdapterId adapter = piped.engine.load_adapter("adapter");
  piped.engine.add(0, {.prompt = {1}, .sampling = {.max_tokens = 50}});
  piped.engine.add(1, {.prompt = {1}, .sampling = {.max_tokens = 50}, .adapter = adapter});
  piped.engine.step();
  ASSERT_EQ(piped.engine.step().front().id, 0);
  piped.engine.abort(1);
  EXPECT_FALSE(piped.engine.unload_adapter(adapter));
  piped.engine.step();
  EXPECT_TRUE(piped.engine.unload_adapter(adapter));
}

}  // namespace
}  // namespace tokenmill
