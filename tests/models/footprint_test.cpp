#include "models/footprint.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "backend/cpu/cpu_backend.h"
#include "checkpoint/checkpoint.h"
#include "models/fixture.h"

namespace tokenmill {
namespace {

std::unique_ptr<Backend> cpu_backend(bool measure_only) {
  static ThreadPool pool(1);
  return make_cpu_backend(pool, {.measure_only = measure_only});
}

Footprint measure(const ModelConfig& config, std::optional<WeightFormat> quantization = {}) {
  return measure_model(config, *cpu_backend(true),
                       {.quantization = quantization, .limits = kTestLimits});
}

Footprint measure_published(const std::string& name) {
  return measure(read_model_config("tests/fixtures/published/" + name));
}

TEST(Footprint, HasThePublishedParameterCounts) {
  EXPECT_EQ(measure_published("TinyLlama-1.1B").parameters, 1'100'048'384);
  EXPECT_EQ(measure_published("chatglm3-6b").parameters, 6'243'584'000);
  EXPECT_EQ(measure_published("Qwen2.5-7B").parameters, 7'615'616'512);
  EXPECT_EQ(measure_published("Qwen2.5-72B").parameters, 72'706'203'648);

  const Footprint qwen3 = measure_published("Qwen3-30B-A3B");
  EXPECT_EQ(qwen3.parameters, 30'532'122'624);
  EXPECT_EQ(qwen3.active_parameters, 3'353'032'704);
  const Footprint deepseek = measure_published("DeepSeek-V3");
  EXPECT_EQ(deepseek.parameters, 671'026'419'200);
  EXPECT_EQ(deepseek.active_parameters / 1'000'000'000, 37);
  EXPECT_NEAR(deepseek.memory.weights, 2.0 * deepseek.parameters, 0.01 * deepseek.parameters);
}

TEST(Footprint, IsWhatRealWeightsTake) {
  for (const std::string& name : decoder_fixtures()) {
    for (const auto quantization : {std::optional<WeightFormat>(), {WeightFormat::mxfp6}}) {
      const ModelConfig config = read_model_config(fixture_folder(name));
      const auto backend = cpu_backend(false);
      Checkpoint checkpoint(config.folder);
      const LoadedModel loaded = load_model(config, checkpoint, *backend,
                                            {.quantization = quantization, .limits = kTestLimits});
      const Footprint footprint = measure(config, quantization);
      EXPECT_EQ(footprint.parameters, checkpoint.values_taken()) << name;
      EXPECT_EQ(footprint.weight_format, loaded.weight_format) << name;
      EXPECT_EQ(footprint.memory.weights, backend->memory_use().weights) << name;
      EXPECT_EQ(footprint.memory.scratch, backend->memory_use().scratch) << name;
    }
  }
}

TEST(CacheBytes, CountOnlyWhatIsKept) {
  const auto backend = cpu_backend(true);
  const auto bytes_of = [&](const Footprint& footprint, int tokens) {
    return cache_bytes(*backend, {.shape = footprint.cache_shape, .format = KvFormat::f16}, tokens);
  };
  // Layers, heads, keys and values, channels, bytes. Pages add a little padding.
  constexpr double kQwenBytes = 1024 * 28 * 4 * 2 * 128 * 2;
  EXPECT_NEAR(bytes_of(measure_published("Qwen2.5-7B"), 1024), kQwenBytes, 0.01 * kQwenBytes);

  // Two of three layers have a window of 20, which at that length lies in two pages.
  const Footprint gemma = measure(read_model_config(fixture_folder("tiny-gemma3")));
  EXPECT_EQ(bytes_of(gemma, 1024), (1024 + 2 * 32) * bytes_of(gemma, 16) / (3 * 16));
}

std::vector<float> dummy_logits(const std::string& name, uint64_t seed,
                                const std::string& backend_name) {
  ModelConfig config = read_model_config(fixture_folder(name));
  config.folder = "/no/such/folder";
  const auto backend = make_backend(backend_name);
  Checkpoint checkpoint = dummy_checkpoint(config, seed);
  const auto model = load_model(config, checkpoint, *backend, {.limits = kTestLimits}).model;
  return run(*model, *backend, {.tokens = {5, 9, 47, 3}, .positions = {3}},
             {.reads_states = config.task != ModelTask::generate});
}

TEST(DummyWeights, GiveEveryFamilyLogitsThatDependOnlyOnTheSeed) {
  const std::string isa = supported_isas().front();
  for (const std::string& name : decoder_fixtures()) {
    const std::vector<float> logits = dummy_logits(name, 1, isa);
    EXPECT_EQ(dummy_logits(name, 1, isa), logits) << name;
    EXPECT_LT(largest_difference(dummy_logits(name, 1, "reference"), logits), kFloat32Tolerance)
        << name;
    EXPECT_GT(largest_difference(dummy_logits(name, 2, isa), logits), 0.01) << name;
  }
}

}  // namespace
}  // namespace tokenmill
