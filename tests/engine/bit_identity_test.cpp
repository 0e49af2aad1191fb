// A request's tokens and logprobs must not depend on anything else that the engine is doing.

#include <gtest/gtest.h>

#include <bit>
#include <numeric>
#include <random>
#include <string>
#include <tuple>

#include "backend/cpu/cpu_backend.h"
#include "base/log.h"
#include "engine/engine_factory.h"
#include "engine/options/options.h"
#include "engine/outcome.h"

namespace tokenmill {
namespace {

using Dtype = EngineOptions::Dtype;
using Quantization = EngineOptions::Quantization;
using Speculation = EngineOptions::Speculation;
using KvDtype = EngineOptions::KvCacheDtype;

struct Weights {
  const char* name;
  const char* model;  // Under tests/fixtures.
  Quantization quantization = Quantization::none;
  Dtype dtype = Dtype::automatic;

  // Checkpoints that come quantized have few positions and few tokens.
  bool is_smallest() const { return !std::string_view(model).starts_with("models/"); }
};

struct Cache {
  const char* name;
  KvDtype dtype;
};

// Each format on another checkpoint, which covers the families too.
const Weights kWeights[] = {
    {"f32", "models/tiny-llama-biased"},
    {"f16", "models/tiny-llama-biased", Quantization::none, Dtype::float16},
    {"bf16", "models/tiny-qwen3"},
    {"int8", "models/tiny-qwen2-outliers", Quantization::int8},
    {"mxfp6", "models/tiny-llama", Quantization::mxfp6},
};

// The back end's own tests take every scheme through every instruction set.
const Weights kQuantizedWeights[] = {
    {"int4", "models/tiny-llama", Quantization::int4},
    {"gguf_types", "gguf/every-type/model.gguf"},
    {"zero_points", "quantized/awq-chat"},
    {"activation_order", "quantized/gptq-4-actorder"},
    {"static_inputs", "quantized/ct-w8a8-static"},
    {"fp8", "quantized/fp8-blocks"},
    {"mxfp4_experts", "quantized/mxfp4-experts"},
};

const Cache kCaches[] = {{"f32", KvDtype::float32},
                         {"f16", KvDtype::float16},
                         {"bf16", KvDtype::bfloat16},
                         {"mxint8", KvDtype::mxint8}};

constexpr int kOutputs = 20;

// Of the longest sequence: within a segment of attention, across a few, or to position 4,096.
enum class Reach { near, middle, far };

// Sixteen requests, greedy and seeded in turn. Some start with a part of the first one's prompt.
std::vector<Request> make_requests(Reach reach, int vocabulary) {
  struct Shape {
    int length;
    int shared;
  };
  std::vector<Shape> shapes = {{70, 0}, {66, 64}, {48, 48}, {50, 17}, {1, 0},   {2, 0},
                               {15, 0}, {16, 0},  {17, 0},  {31, 31}, {32, 32}, {33, 33},
                               {5, 0},  {9, 0},   {12, 0},  {20, 0}};
  if (reach != Reach::near) {
    shapes[0] = {560, 0};
    shapes[1] = {540, 530};
    shapes[2] = {500, 500};
    shapes[3] = {300, 270};
    shapes[4] = {245, 130};
  }
  if (reach == Reach::far) {
    shapes[0] = {4096 - kOutputs, 0};
    shapes[1] = {30, 0};  // Fits beside the first in a tight cache, until both have grown.
    shapes[2] = {3900, 3850};
  }
  std::mt19937 random(1);
  std::vector<Request> requests(shapes.size());
  for (size_t i = 0; i < requests.size(); ++i) {
    Request& request = requests[i];
    for (int position = 0; position < shapes[i].length; ++position) {
      const auto fresh = static_cast<TokenId>(random() % vocabulary);
      request.prompt.push_back(position < shapes[i].shared ? requests[0].prompt[position] : fresh);
    }
    request.sampling = {.temperature = i % 2 == 0 ? 0 : 0.9,
                        .top_p = i % 4 == 1 ? 0.9 : 1,
                        .repetition_penalty = i % 3 == 0 ? 1.2 : 1,
                        .seed = i,
                        .max_tokens = kOutputs,
                        .logprobs = 3};
  }
  requests[11].sampling.prompt_logprobs = 2;
  return requests;
}

std::vector<uint32_t> bits_of(const RequestUpdate& outcome) {
  std::vector<uint32_t> bits(outcome.tokens.begin(), outcome.tokens.end());
  const auto append = [&](const TokenLogprob& entry) {
    bits.push_back(entry.token);
    bits.push_back(entry.rank);
    bits.push_back(std::bit_cast<uint32_t>(entry.logprob));
  };
  for (const auto* list : {&outcome.logprobs, &outcome.prompt_logprobs}) {
    for (const PositionLogprobs& position : *list) {
      append(position.chosen);
      for (const TokenLogprob& entry : position.top) append(entry);
    }
  }
  return bits;
}

using Variant = std::tuple<std::string, Weights, Cache>;

// The plain-loop kernels are slow, and so is the far reach on any.
Reach reach_of(const Variant& variant) {
  const auto& [isa, weights, cache] = variant;
  const bool is_mxint8 = cache.dtype == KvDtype::mxint8;
  if (weights.is_smallest()) return Reach::near;
  if (isa.starts_with("portable")) return is_mxint8 ? Reach::middle : Reach::near;
  const bool is_widest_or_avx2 = isa == supported_isas().front() || isa == "avx2";
  const bool goes_far =
      weights.quantization == Quantization::mxfp6 && cache.dtype != KvDtype::float32;
  return is_widest_or_avx2 && goes_far ? Reach::far : Reach::middle;
}

class BitIdentity : public testing::TestWithParam<Variant> {
 protected:
  BitIdentity() { log::set_level(log::Level::error); }

  std::unique_ptr<Engine> start(ThreadPool& pool, EngineOptions options) const {
    const auto& [isa, weights, cache] = GetParam();
    options.dtype = weights.dtype;
    options.quantization = weights.quantization;
    options.kv_cache_dtype = cache.dtype;
    options.max_model_len = longest;
    options.isa = isa;
    if (!options.num_gpu_blocks_override)
      options.num_gpu_blocks_override = (2 * longest + 2000) / options.block_size;
    return make_engine(options, folder, pool, size_t{1} << 30,
                       make_cpu_backend(pool, {.isa = isa, .poison_unused_memory = true}));
  }

  void record_each_alone() {
    const auto engine = start(
        one_thread, {.enable_prefix_caching = false, .speculation = {Speculation::Method::none}});
    for (const Request& request : requests) {
      const RequestUpdate outcome = run_all(*engine, {request})[0];
      ASSERT_EQ(outcome.tokens.size(), kOutputs) << outcome.error;
      alone.push_back(bits_of(outcome));
    }
  }

  EngineStatistics expect_the_same(const char* setting, Engine& engine) {
    const std::vector<RequestUpdate> outcomes = run_all(engine, requests);
    for (size_t i = 0; i < outcomes.size(); ++i) {
      EXPECT_TRUE(bits_of(outcomes[i]) == alone[i])
          << setting << ": request " << i << " differs " << outcomes[i].error;
    }
    return engine.statistics();
  }

  void expect_the_same_with_drafts(const Speculation& speculation) {
    const auto roomy = start(two_threads, {.speculation = speculation});
    expect_the_same("with drafts", *roomy);
    const EngineStatistics counts = expect_the_same("with drafts on cache hits", *roomy);
    const auto& by_place = counts.accepted_draft_tokens;
    const uint64_t accepted = std::accumulate(by_place.begin(), by_place.end(), uint64_t{0});
    EXPECT_GT(counts.prefix_cache_hits, 0);
    EXPECT_GT(accepted, 0);
    EXPECT_LT(accepted, counts.draft_tokens);

    const auto tight = start(one_thread, {.max_num_batched_tokens = 40,
                                          .num_gpu_blocks_override = longest / 16 + 2,
                                          .speculation = speculation});
    const EngineStatistics pressed = expect_the_same("with drafts and preemption", *tight);
    EXPECT_GT(pressed.preemptions, 0);
    EXPECT_GT(pressed.drafts, 0);
  }

  const std::string folder = std::string("tests/fixtures/") + std::get<1>(GetParam()).model;
  const std::vector<Request> requests =
      make_requests(reach_of(GetParam()), std::get<1>(GetParam()).is_smallest() ? 64 : 100);
  const int longest = static_cast<int>(requests[0].prompt.size()) + kOutputs;
  std::vector<std::vector<uint32_t>> alone;
  ThreadPool one_thread{1};
  ThreadPool two_threads{2};
};

TEST_P(BitIdentity, HoldsInEverySetting) {
  ASSERT_NO_FATAL_FAILURE(record_each_alone());

  const auto crowded = start(two_threads, {});
  const uint64_t shared = expect_the_same("among 15 others", *crowded).prefix_cache_hits;
  EXPECT_GT(shared, 0);
  EXPECT_GT(expect_the_same("on cache hits", *crowded).prefix_cache_hits, 2 * shared);

  expect_the_same(
      "in small chunks and large pages",
      *start(one_thread, {.max_num_seqs = 5, .max_num_batched_tokens = 7, .block_size = 48}));
  expect_the_same("in odd chunks and the largest pages",
                  *start(two_threads, {.max_num_batched_tokens = 101, .block_size = 256}));

  for (const bool caching : {true, false}) {
    const auto tight =
        start(caching ? two_threads : one_thread,
              {.enable_prefix_caching = caching, .num_gpu_blocks_override = longest / 16 + 2});
    EXPECT_GT(expect_the_same("after preemption", *tight).preemptions, 0);
  }

  // At a fixed length, so that the counts do not depend on the clock. The draft model is the
  // target in another format, which mostly agrees with it.
  expect_the_same_with_drafts(
      {.method = Speculation::Method::ngram, .num_speculative_tokens = 6, .adaptive = false});
  const bool is_mxfp6 = std::get<1>(GetParam()).quantization == Quantization::mxfp6;
  expect_the_same_with_drafts(
      {.method = Speculation::Method::draft_model,
       .num_speculative_tokens = 6,
       .adaptive = false,
       .model = folder,
       .quantization = is_mxfp6 ? Quantization::int8 : Quantization::mxfp6});
}

std::string name_of_variant(const testing::TestParamInfo<Variant>& info) {
  const auto& [isa, weights, cache] = info.param;
  return isa + "_" + weights.name + "_weights_" + cache.name + "_cache";
}

INSTANTIATE_TEST_SUITE_P(, BitIdentity,
                         testing::Combine(testing::ValuesIn(supported_isas()),
                                          testing::ValuesIn(kWeights), testing::ValuesIn(kCaches)),
                         name_of_variant);
INSTANTIATE_TEST_SUITE_P(Quantized, BitIdentity,
                         testing::Combine(testing::Values(supported_isas().front()),
                                          testing::ValuesIn(kQuantizedWeights),
                                          testing::Values(Cache{"mxint8", KvDtype::mxint8})),
                         name_of_variant);

}  // namespace
}  // namespace tokenmill
