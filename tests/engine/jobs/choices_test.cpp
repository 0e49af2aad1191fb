#include <gtest/gtest.h>

#include "engine/drafting/model_drafter.h"
#include "engine/drafting/ngram_drafter.h"
#include "engine/jobs/hash_model.h"
#include "engine/outcome.h"
#include "sampling/plain_sampler.h"

namespace tokenmill {
namespace {

PromptImage any_image(std::mt19937& random, const std::vector<TokenId>& prompt, int position) {
  ImageInput image{.tokens = {prompt.begin() + position, prompt.begin() + position + 6},
                   .grid_columns = static_cast<int>(random() % 2) * 3};
  image.digest[0] = image.grid_columns + random() % 2;
  return {std::make_shared<ImageInput>(std::move(image)), position};
}

Request any_request(std::mt19937& random) {
  Request request{.prompt = any_prompt(random),
                  .sampling = {.frequency_penalty = 0.5,
                               .seed = random() % 1000,
                               .max_tokens = random() % 20,
                               .eos_token_id = 0,
                               .logprobs = 2},
                  .choices = 1 + static_cast<int>(random() % 5),
                  .reports_likelihoods = true,
                  .adapter = static_cast<AdapterId>(random() % 3) - 1};
  if (random() % 4 == 0) request.sampling.prompt_logprobs = 1;
  for (int position = 5; position + 6 <= std::ssize(request.prompt); position += 11) {
    if (random() % 3 == 0) request.images.push_back(any_image(random, request.prompt, position));
  }
  return request;
}

void load_two_adapters(Engine& engine) {
  for (const AdapterId id : {0, 1}) ASSERT_EQ(engine.load_adapter("adapter"), id);
}

// The choice as a request of its own, whose logits must be those of a model with no pages.
RequestUpdate run_alone(Request request, int choice, const std::vector<int>& windows) {
  request.choices = 1;
  *request.sampling.seed += choice;
  HashEngine alone(roomy_config(windows));
  load_two_adapters(alone.engine);
  RequestUpdate outcome = run_all(alone.engine, {request})[0];
  for (size_t i = 0; i < outcome.tokens.size(); i += 5) {
    const auto logits =
        HashModel::outputs_after(request, std::span(outcome.tokens).first(i), windows);
    EXPECT_NEAR(outcome.likelihoods.at(i),
                plain::log_softmax({logits.begin(), logits.end()})[outcome.tokens[i]], 1e-5);
  }
  return outcome;
}

std::unique_ptr<Drafter> any_drafter(int round, EngineConfig& config, ThreadPool& pool) {
  config.speculation = {.max_tokens = 3, .adaptive = false};
  if (round % 2 == 0 || config.scheduler.windows[0] != 0) return make_ngram_drafter(1, 2);
  return std::make_unique<ModelDrafter>(config, std::make_unique<HashModel>(config.scheduler), pool,
                                        config.scheduler.windows.size());
}

TEST(Choices, AreThoseOfSeparateRequestsUnderAnyLoadWithAdaptersImagesAndWindows) {
  std::mt19937 random(1);
  ThreadPool pool(2);
  uint64_t preemptions = 0;
  uint64_t cached = 0;
  uint64_t accepted = 0;
  for (int round = 0; round < 30 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    std::vector<Request> requests(8);
    for (Request& request : requests) request = any_request(random);
    EngineConfig config = any_config(random, requests);
    auto drafter = any_drafter(round, config, pool);
    Engine engine(config, std::make_unique<HashModel>(config.scheduler), pool, std::move(drafter));
    load_two_adapters(engine);
    const std::vector<RequestUpdate> outcomes = run_all(engine, requests);
    for (size_t i = 0; const Request& request : requests) {
      for (int choice = 0; choice < request.choices; ++choice) {
        expect_same(outcomes[i++], run_alone(request, choice, config.scheduler.windows));
      }
    }
    const EngineStatistics counts = engine.statistics();
    EXPECT_EQ(counts.kv_cache_usage, 0);
    preemptions += counts.preemptions;
    cached += counts.prefix_cache_hits;
    accepted += counts.accepted_draft_tokens[0];
  }
  EXPECT_GT(preemptions, 30);
  EXPECT_GT(cached, 30);
  EXPECT_GT(accepted, 30);
}

TEST(Choices, ComputeAndCountTheirPromptOnceAndShareItsPages) {
  EngineConfig config = roomy_config();
  config.scheduler.max_sequences = 3;
  HashEngine hashed(config);
  hashed.engine.add(0, {.prompt = std::vector<TokenId>(40),
                        .sampling = {.max_tokens = 3, .prompt_logprobs = 0},
                        .choices = 8});
  const Updates first = hashed.engine.step();
  ASSERT_EQ(first.size(), 8);
  EXPECT_EQ(first[7].prompt_logprobs.size(), 39);
  hashed.engine.step();
  EXPECT_EQ(hashed.engine.statistics().kv_cache_usage, (3 + 3) / 1000.0);
  EXPECT_EQ(hashed.engine.statistics().running_requests, 3);
  EXPECT_EQ(hashed.engine.statistics().waiting_requests, 5);
  while (hashed.engine.has_unfinished_requests()) hashed.engine.step();
  EXPECT_EQ(hashed.engine.statistics().step_tokens, 40 + 8 * 2);
  EXPECT_EQ(hashed.engine.statistics().prompt_tokens, 40);
}

TEST(Choices, OneThatIsAbortedAtAnyTimeLeavesTheOthersAsTheyWere) {
  EngineConfig config = roomy_config();
  config.scheduler.max_sequences = config.scheduler.max_step_rows = 4;
  const Request request{
      .prompt = std::vector<TokenId>(10), .sampling = {.seed = 1, .max_tokens = 6}, .choices = 3};
  HashEngine hashed(config);
  const std::vector<RequestUpdate> expected = run_all(hashed.engine, {request});
  for (int trial = 0; trial < 15; ++trial) {
    const int aborted = trial % 3;
    std::vector<RequestUpdate> outcomes(3);
    hashed.engine.add(0, request);
    for (int step = 0; hashed.engine.has_unfinished_requests(); ++step) {
      const bool aborts = step == trial / 3;
      for (const RequestUpdate& update :
           aborts ? hashed.engine.abort(0, aborted) : hashed.engine.step()) {
        merge(outcomes.at(update.choice), update);
      }
    }
    EXPECT_EQ(outcomes[aborted].finish_reason, FinishReason::abort);
    for (const int other : {(aborted + 1) % 3, (aborted + 2) % 3}) {
      expect_same(outcomes[other], expected[other]);
    }
    EXPECT_EQ(hashed.engine.statistics().kv_cache_usage, 0);
  }
}

}  // namespace
}  // namespace tokenmill
