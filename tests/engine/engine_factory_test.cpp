#include "engine/engine_factory.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>

#include "base/error.h"
#include "base/temporary_folder.h"
#include "engine/options/options.h"
#include "engine/outcome.h"
#include "engine/precision.h"

namespace tokenmill {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class EngineFactory : public testing::Test {
 protected:
  std::unique_ptr<Engine> start(const EngineOptions& options,
                                const std::string& model = "tiny-llama") {
    return make_engine(options, "tests/fixtures/models/" + model, pool, size_t{1} << 30);
  }

  EngineConfig config(const EngineOptions& options) { return start(options)->config(); }

  ThreadPool pool{1};
};

TEST_F(EngineFactory, TheContextLengthFollowsTheModelAndTheCache) {
  EXPECT_EQ(config({}).max_model_len, 4096);
  EXPECT_EQ(config({.max_model_len = EngineOptions::kFitMemory}).max_model_len, 4096);
  EXPECT_EQ(config({.num_gpu_blocks_override = 8}).max_model_len, 128);
  EXPECT_EQ(config({.max_model_len = 5000, .allow_long_max_model_len = true}).max_model_len, 5000);
  EXPECT_THAT([&] { start({.max_model_len = 5000}); },
              ThrowsMessage<Error>(HasSubstr("VLLM_ALLOW_LONG_MAX_MODEL_LEN")));
  EXPECT_THAT(([&] { start({.max_model_len = 512, .num_gpu_blocks_override = 8}); }),
              ThrowsMessage<Error>(HasSubstr("128 tokens")));
}

TEST_F(EngineFactory, BatchedTokensAreAnUpperBound) {
  EXPECT_EQ(config({}).scheduler.max_step_rows, 512);
  EXPECT_EQ(config({.max_num_batched_tokens = 8192}).scheduler.max_step_rows, 512);
  EXPECT_EQ(config({.max_num_seqs = 1000}).scheduler.max_step_rows, 1000);
  const SchedulerConfig small = config({.max_num_batched_tokens = 40}).scheduler;
  EXPECT_EQ(small.max_step_rows, 40);
  EXPECT_EQ(small.max_sequences, 40);
}

TEST_F(EngineFactory, BlockSizesRoundUpToWholePages) {
  EXPECT_EQ(config({.block_size = 1}).scheduler.page_tokens, 16);
  EXPECT_EQ(config({.block_size = 17}).scheduler.page_tokens, 32);
  EXPECT_EQ(config({.block_size = 256}).scheduler.page_tokens, 256);
}

TEST_F(EngineFactory, EveryDtypeGivesNearlyTheSameLogprobs) {
  using enum EngineOptions::Dtype;
  const auto score = [&](EngineOptions::Dtype dtype) {
    const Request request{{5, 6, 7, 8}, {.max_tokens = 0, .prompt_logprobs = 0}};
    return run_all(*start({.dtype = dtype}), {request})[0].prompt_logprobs.at(2).chosen.logprob;
  };
  const float exact = score(float32);
  for (const auto dtype : {automatic, float16, bfloat16}) {
    EXPECT_NEAR(score(dtype), exact, 0.05);
    EXPECT_NE(score(dtype), exact);
  }
}

EngineOptions::Speculation drafted_by(const char* model) {
  return {.method = EngineOptions::Speculation::Method::draft_model,
          .num_speculative_tokens = 4,
          .adaptive = false,
          .model = std::string("tests/fixtures/models/") + model};
}

TEST_F(EngineFactory, ADraftModelSharesTheVocabularyAndTheMemory) {
  EXPECT_THAT([&] { start({.speculation = drafted_by("tiny-qwen3")}); },
              ThrowsMessage<Error>(HasSubstr("vocab_size is 128 instead of 384")));

  EngineOptions options{.kv_cache_memory_bytes = 1 << 20};
  const int alone = config(options).scheduler.pages;
  options.speculation = drafted_by("tiny-llama");
  EXPECT_EQ(config(options).scheduler.pages, alone / 2);
}

// A model that drafts for itself is never wrong, unless its cache or its draws are.
TEST_F(EngineFactory, ADraftModelsCacheStaysRightThroughHitsPreemptionAndPauses) {
  EngineOptions options{.max_num_batched_tokens = 24,
                        .num_gpu_blocks_override = 20,
                        .speculation = drafted_by("tiny-llama")};
  options.speculation.disable_by_batch_size = 3;
  std::vector<Request> requests;
  for (int i = 0; i < 12; ++i) {
    Request request{.sampling = {.temperature = i % 2 * 1.0, .seed = i, .max_tokens = 40 + 7 * i}};
    for (int position = 0; position < 30 + i / 4 * 20; ++position) {
      request.prompt.push_back(position < 20 + i % 2 * 50 ? position : i);
    }
    requests.insert(requests.end(), i % 3 == 0 ? 2 : 1, request);
  }
  const auto engine = start(options);
  run_all(*engine, requests);
  const EngineStatistics counts = engine->statistics();
  const auto& accepted = counts.accepted_draft_tokens;
  EXPECT_GT(counts.preemptions, 0);
  EXPECT_GT(counts.prefix_cache_hits, 0);
  EXPECT_GT(counts.draft_tokens, 100);
  EXPECT_EQ(std::accumulate(accepted.begin(), accepted.end(), uint64_t{0}), counts.draft_tokens);
}

std::vector<Request> groups_on_one_stem(int vocabulary) {
  std::vector<Request> requests;
  for (int i = 0; i < 6; ++i) {
    Request request{.sampling = {.seed = i, .max_tokens = 30, .logprobs = 2}, .choices = 3};
    for (int position = 0; position < 70 + 5 * i; ++position) {
      request.prompt.push_back((position < 50 ? position : position * i) % vocabulary);
    }
    if (i % 2 == 1) request.beam_search = {.width = 3};
    requests.push_back(request);
  }
  return requests;
}

// Gemma 3 has a full cache group and two that slide; Mistral's only group slides.
TEST_F(EngineFactory, ChoicesAndBeamsAreTheSameBitsInACrampedCacheWithDrafts) {
  for (const char* model : {"tiny-llama", "tiny-gemma3", "tiny-mistral"}) {
    SCOPED_TRACE(model);
    EngineOptions options;
    if (model == std::string("tiny-mistral")) options.hf_overrides = R"({"sliding_window": 20})";
    const std::vector<Request> requests = groups_on_one_stem(64);
    options.speculation.method = EngineOptions::Speculation::Method::none;
    options.enable_prefix_caching = false;
    const auto roomy = start(options, model);

    options.enable_prefix_caching = true;
    options.max_num_batched_tokens = 24;
    options.num_gpu_blocks_override = 14;
    options.speculation = drafted_by(model);
    const auto cramped = start(options, model);
    const std::vector<RequestUpdate> outcomes = run_all(*cramped, requests);
    for (size_t i = 0; const Request& request : requests) {
      for (const RequestUpdate& alone : run_all(*roomy, {request}))
        expect_same(outcomes[i++], alone);
    }
    const EngineStatistics counts = cramped->statistics();
    EXPECT_GT(counts.preemptions, 0);
    EXPECT_GT(counts.prefix_cache_hits, 0);
    EXPECT_GT(counts.accepted_draft_tokens.at(0), 0);
  }
}

TEST_F(EngineFactory, AWindowLetsASmallCacheServeALongContext) {
  const EngineOptions small{.max_num_batched_tokens = 32, .num_gpu_blocks_override = 24};
  const auto engine = start(small, "tiny-mistral");
  EXPECT_EQ(engine->config().max_model_len, 4096);
  Request request{.prompt = std::vector<TokenId>(900),
                  .sampling = {.seed = 1, .max_tokens = 20, .logprobs = 0}};
  for (int i = 0; i < 900; ++i) request.prompt[i] = i * i % 127;
  const RequestUpdate expected = run_all(*start({}, "tiny-mistral"), {request})[0];
  for (const int cached : {0, 896}) {
    const RequestUpdate outcome = run_all(*engine, {request})[0];
    expect_same(outcome, expected);
    EXPECT_EQ(outcome.cached_tokens, cached);
  }
}

TEST_F(EngineFactory, DummyWeightsNeedOnlyAConfigButMustFitTheMemory) {
  const TemporaryFolder folder;
  std::filesystem::copy("tests/fixtures/models/tiny-llama/config.json", folder.path());
  EngineOptions options{.load_format = EngineOptions::LoadFormat::dummy};
  const auto engine = make_engine(options, folder.path(), pool, size_t{1} << 30);
  EXPECT_EQ(run_all(*engine, {{{1}, {.max_tokens = 5}}})[0].tokens.size(), 5);
  EXPECT_THAT([&] { make_engine(options, folder.path(), pool, 1000); },
              ThrowsMessage<Error>(HasSubstr("the weights need over")));
  EXPECT_THAT([&] { fill_weight_cache(options, describe_models(options, folder.path()), pool); },
              ThrowsMessage<Error>(HasSubstr("drop --load-format dummy")));
}

TEST_F(EngineFactory, AdaptersAreLimitedOnlyByTheirFlag) {
  EXPECT_EQ(config({.max_loras = 2}).scheduler.max_adapters, 2);
  EXPECT_GE(config({}).scheduler.max_adapters, config({}).scheduler.max_sequences);
}

TEST(Precision, TheDtypeSetsTheCacheFormatUnlessThatHasItsOwnFlag) {
  using Options = EngineOptions;
  const Precision automatic = choose_precision({});
  EXPECT_TRUE(!automatic.narrow_to && !automatic.kv_format && automatic.allow_bf16_inputs);

  const Precision half = choose_precision({.dtype = Options::Dtype::float16});
  EXPECT_EQ(half.narrow_to, FloatType::f16);
  EXPECT_EQ(half.kv_format, KvFormat::f16);
  EXPECT_FALSE(half.allow_bf16_inputs);

  const Precision mixed = choose_precision({.dtype = Options::Dtype::float32,
                                            .quantization = Options::Quantization::mxfp6,
                                            .kv_cache_dtype = Options::KvCacheDtype::mxint8});
  EXPECT_EQ(mixed.quantization, WeightFormat::mxfp6);
  EXPECT_EQ(mixed.kv_format, KvFormat::mxint8);
  EXPECT_FALSE(mixed.allow_bf16_inputs);
}

}  // namespace
}  // namespace tokenmill
