#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "models/fixture.h"

namespace tokenmill {
namespace {

std::vector<float> results_on(Backend& backend, const LogitsCase& input, RunOptions options,
                              std::optional<WeightFormat> quantization = {}) {
  const ModelConfig config = input.config();
  options.reads_states = config.task != ModelTask::generate;
  const LoadedModel loaded =
      load_model(config, backend, {.quantization = quantization, .limits = kTestLimits});
  return run(*loaded.model, backend, input, options);
}

float error_on(Backend& backend, const LogitsCase& expected, const RunOptions& options) {
  return largest_difference(results_on(backend, expected, options), expected.logits);
}

// Rounding may fairly swap two experts that nearly tie, which changes that position by much. So
// for a model with experts, this leaves out the worst third of the positions.
float rounded_error_on(Backend& backend, const LogitsCase& expected, const RunOptions& options,
                       std::optional<WeightFormat> quantization = {}) {
  const std::vector<float> results = results_on(backend, expected, options, quantization);
  const size_t width = results.size() / expected.positions.size();
  std::vector<float> errors;
  for (size_t first = 0; first < results.size(); first += width) {
    const auto row = [&](const std::vector<float>& all) {
      return std::vector(all.begin() + first, all.begin() + first + width);
    };
    errors.push_back(largest_difference(row(results), row(expected.logits)));
  }
  std::ranges::sort(errors, std::greater());
  return errors[expected.config().experts > 0 && std::isfinite(errors[0]) ? errors.size() / 3 : 0];
}

class Logits : public testing::TestWithParam<std::string> {
 protected:
  std::unique_ptr<Backend> backend = make_backend(GetParam());
};

INSTANTIATE_TEST_SUITE_P(Backends, Logits, testing::ValuesIn(backend_names()),
                         [](const auto& test) { return test.param; });

TEST_P(Logits, MatchTransformersInFloat32) {
  for (const std::string& model : decoder_fixtures()) {
    for (const LogitsCase& expected : cases_of(model)) {
      EXPECT_LT(error_on(*backend, expected, {.chunk_rows = 128}), kFloat32Tolerance)
          << model << " " << expected.name;
    }
  }
}

TEST_P(Logits, StayCloseWithDefaultSettings) {
  backend = make_backend(GetParam(), /*allow_bf16_inputs=*/true);
  for (const std::string& model : decoder_fixtures()) {
    EXPECT_LT(
        rounded_error_on(*backend, plain_case(model), {.kv_format = backend->native_kv_format()}),
        k16BitTolerance)
        << model;
  }
}

TEST_P(Logits, StayCloseWhenQuantized) {
  for (const std::string& model : decoder_fixtures()) {
    const LogitsCase expected = plain_case(model);
    const RunOptions options{.kv_format = KvFormat::mxint8};
    EXPECT_LT(rounded_error_on(*backend, expected, options, WeightFormat::int8), kInt8Tolerance)
        << model;
    EXPECT_LT(rounded_error_on(*backend, expected, options, WeightFormat::mxfp6), kMxfp6Tolerance)
        << model;
  }
}

// One row at a time cannot see the future, so this also proves the causal mask.
TEST_P(Logits, AreTheSameBitsInAnyChunking) {
  for (const char* name : {"tiny-llama-biased", "tiny-qwen3", "tiny-gemma2", "tiny-deepseek-v3"}) {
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

}  // namespace
}  // namespace tokenmill
