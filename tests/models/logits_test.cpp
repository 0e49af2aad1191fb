#include <gmock/gmock.h>

#include <functional>
#include <numeric>

#include "models/families.h"
#include "models/fixture.h"

namespace tokenmill {
namespace {

// Tolerances bound the largest error of any logit. The fixtures' logits have a spread of about 2.
// In float32 only the order of sums and the last bit of a rotary frequency differ.
constexpr float kFloat32Tolerance = 1e-3;
// Run in bfloat16, Transformers itself is off by 0.16 on tiny-llama.
constexpr float k16BitTolerance = 0.3;
// These only catch gross faults. bench/quality.py measures the formats on a real model.
constexpr float kInt8Tolerance = 0.8;
constexpr float kMxfp6Tolerance = 2;

constexpr std::array kModels = {"tiny-llama", "tiny-llama-biased",   "tiny-mistral",
                                "tiny-qwen2", "tiny-qwen2-outliers", "tiny-qwen3"};

float error_on(Backend& backend, const LogitsCase& expected, const RunOptions& options = {},
               std::optional<WeightFormat> quantization = {}) {
  const LoadedModel loaded =
      load_model(expected.config(), backend, {.quantization = quantization, .limits = kTestLimits});
  return largest_difference(run(*loaded.model, backend, expected, options), expected.logits);
}

class Logits : public testing::TestWithParam<std::string> {
 protected:
  std::unique_ptr<Backend> backend = make_backend(GetParam());
};

INSTANTIATE_TEST_SUITE_P(Backends, Logits, testing::ValuesIn(backend_names()),
                         [](const auto& test) { return test.param; });

TEST_P(Logits, MatchTransformersInFloat32) {
  for (const char* model : kModels) {
    for (const LogitsCase& expected : cases_of(model)) {
      EXPECT_LT(error_on(*backend, expected, {.chunk_rows = 128}), kFloat32Tolerance)
          << model << " " << expected.name;
    }
  }
}

TEST_P(Logits, StayCloseWithDefaultSettings) {
  backend = make_backend(GetParam(), /*allow_bf16_inputs=*/true);
  for (const char* model : kModels) {
    EXPECT_LT(error_on(*backend, plain_case(model), {.kv_format = backend->native_kv_format()}),
              k16BitTolerance)
        << model;
  }
}

TEST_P(Logits, StayCloseWhenQuantized) {
  for (const char* model : kModels) {
    const LogitsCase expected = plain_case(model);
    const RunOptions options{.kv_format = KvFormat::mxint8};
    EXPECT_LT(error_on(*backend, expected, options, WeightFormat::int8), kInt8Tolerance) << model;
    EXPECT_LT(error_on(*backend, expected, options, WeightFormat::mxfp6), kMxfp6Tolerance) << model;
  }
}

// One row at a time cannot see the future, so this also proves the causal mask.
TEST_P(Logits, AreTheSameBitsInAnyChunking) {
  for (const char* name : kModels) {
    LogitsCase input = plain_case(name);
    const auto model = load_model(input.config(), *backend, {.limits = kTestLimits}).model;
    const std::vector<float> whole = run(*model, *backend, input);
    for (const int rows : {1, 37}) {
      EXPECT_EQ(run(*model, *backend, input, {.chunk_rows = rows}), whole) << name << " " << rows;
    }
  }
}

TEST_P(Logits, AreTheSameBitsWhenEveryRowHasThem) {
  const LogitsCase few = plain_case("tiny-qwen3");
  LogitsCase all = few;
  all.positions.resize(all.tokens.size());
  std::iota(all.positions.begin(), all.positions.end(), 0);
  const auto model = load_model(few.config(), *backend, {.limits = kTestLimits}).model;

  const std::vector<float> every_row = run(*model, *backend, all);
  std::vector<float> picked;
  for (const int position : few.positions) {
    const auto row = every_row.begin() + position * model->vocab_size();
    picked.insert(picked.end(), row, row + model->vocab_size());
  }
  EXPECT_EQ(picked, run(*model, *backend, few));
}

TEST_P(Logits, SurviveHugeKeyBiasesInAnMxint8CacheOnlyWithTheGuard) {
  const LogitsCase expected = plain_case("tiny-qwen2-outliers");
  EXPECT_LT(error_on(*backend, expected, {.kv_format = KvFormat::mxint8}), k16BitTolerance);
  EXPECT_GT(
      error_on(*backend, expected, {.kv_format = KvFormat::mxint8, .guard_key_outliers = false}),
      4 * k16BitTolerance);
}

// The tolerances are worth something only if faults exceed them.

float error_with_fault(const std::function<void(DecoderShape&, LogitsCase&)>& inject) {
  LogitsCase expected = plain_case("tiny-llama");
  DecoderShape shape = read_llama(Config(expected.config().json, "config.json"));
  inject(shape, expected);
  const std::unique_ptr<Backend> backend = make_backend("reference");
  Checkpoint checkpoint(expected.folder);
  WeightLoader loader(checkpoint, *backend, {}, {});
  Decoder model(shape, loader, kTestLimits);
  return largest_difference(run(model, *backend, expected), expected.logits);
}

// Angles are relative, so starting later is the same as masking the first keys of every row.
float error_with_hidden_keys(int count) {
  return error_with_fault([&](DecoderShape& shape, LogitsCase& expected) {
    expected.tokens.erase(expected.tokens.begin(), expected.tokens.begin() + count);
    expected.logits.erase(expected.logits.begin(), expected.logits.end() - shape.vocab_size);
    expected.positions = {expected.positions.back() - count};
  });
}

TEST(Tolerance, IsExceededByAWrongMask) {
  EXPECT_LT(error_with_hidden_keys(0), kFloat32Tolerance);
  EXPECT_GT(error_with_hidden_keys(1), k16BitTolerance);
  EXPECT_GT(error_with_hidden_keys(kPageTokenMultiple), kMxfp6Tolerance);
}

TEST(Tolerance, IsExceededByAWrongScale) {
  const auto error_at = [](float factor) {
    return error_with_fault(
        [&](DecoderShape& shape, LogitsCase&) { shape.attention.scale *= factor; });
  };
  EXPECT_GT(error_at(1.001F), kFloat32Tolerance);
  // As if a head were hidden_size / num_attention_heads wide.
  EXPECT_GT(error_at(1.414F), kMxfp6Tolerance);
}

TEST(Tolerance, IsExceededByEveryOtherRotary) {
  const std::vector<LogitsCase> cases = cases_of("tiny-llama");
  const std::unique_ptr<Backend> backend = make_backend("reference");
  const auto plain = load_model(cases.front().config(), *backend, {.limits = kTestLimits}).model;
  const std::vector<float> unscaled = run(*plain, *backend, cases.back());
  for (size_t i = 1; i < cases.size(); ++i) {
    EXPECT_GT(largest_difference(cases[i].logits, unscaled), kMxfp6Tolerance) << cases[i].name;
    for (size_t other = 1; other < i; ++other) {
      EXPECT_GT(largest_difference(cases[i].logits, cases[other].logits), kInt8Tolerance)
          << cases[i].name << " " << cases[other].name;
    }
  }
}

}  // namespace
}  // namespace tokenmill
