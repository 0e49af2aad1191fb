// The checkpoints that tests/fixtures/make_quantized.py has each format's own tool write.

#include <gmock/gmock.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>

#include "backend/cpu/cpu_backend.h"
#include "base/json.h"
#include "checkpoint/checkpoint.h"
#include "models/fixture.h"
#include "models/footprint.h"

namespace tokenmill {
namespace {

// For inputs in int8 with a scale for every 32, which AVX2 widens so that 16-bit sums fit. Logits
// have a spread of about 2.
constexpr float kRoundedInputsTolerance = 0.5;

std::vector<std::string> quantized_fixtures() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator("tests/fixtures/quantized")) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

// As in make_quantized.py.
uint64_t checksum(const MatrixPart& matrix) {
  uint64_t sum = 0;
  uint64_t factor = 1;
  std::vector<float> weights(matrix.columns());
  for (int row = 0; row < matrix.rows(); ++row) {
    matrix.decode(row, weights);
    for (const float weight : weights) {
      sum += std::bit_cast<uint32_t>(weight + 0.0F) * factor;
      factor += 2;
    }
  }
  return sum;
}

class Tool : public testing::TestWithParam<std::string> {
 protected:
  std::vector<float> logits_on(const std::string& backend_name, const RunOptions& options = {},
                               std::optional<WeightFormat> quantization = {}) const {
    const auto backend = make_backend(backend_name);
    const LoadedModel loaded =
        load_model(config, *backend, {.quantization = quantization, .limits = kTestLimits});
    return run(*loaded.model, *backend, expected, options);
  }

  // A rounding that falls the other way can swap two experts, or move a statically rounded input by
  // a whole step. For such models this leaves out the worst third of the positions.
  float error_of(const std::vector<float>& logits) const {
    std::vector<float> errors;
    const int width = config.vocab_size;
    for (size_t first = 0; first < logits.size(); first += width) {
      const auto row = [&](const std::vector<float>& all) {
        return std::vector(all.begin() + first, all.begin() + first + width);
      };
      errors.push_back(largest_difference(row(logits), row(expected.logits)));
    }
    std::ranges::sort(errors, std::greater());
    const bool jumps = config.experts > 0 || record.at("rounds_inputs").get<bool>();
    return errors.at(jumps && std::isfinite(errors[0]) ? errors.size() / 3 : 0);
  }

  const LogitsCase expected = plain_case("../quantized/" + GetParam());
  const ModelConfig config = expected.config();
  const Json record = read_json_file(expected.folder / "expected.json");
};

INSTANTIATE_TEST_SUITE_P(Quantized, Tool, testing::ValuesIn(quantized_fixtures()),
                         [](const auto& test) {
                           std::string name = test.param;
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

TEST_P(Tool, DecodesToTheSameBitsAndStaysQuantized) {
  Checkpoint checkpoint = open_checkpoint(config);
  const std::string experts = "model.layers.0.mlp.experts.";
  checkpoint.unstack(experts + "gate_up_proj", experts, {"gate_proj", "up_proj"}, 4, 32, 64);
  checkpoint.unstack(experts + "down_proj", experts, {"down_proj"}, 4, 64, 32);
  ASSERT_GE(record.at("weights").size(), 4);
  for (const auto& [module, entry] : record.at("weights").items()) {
    const MatrixPart weights = checkpoint.take_weights(module, entry[0], entry[1]);
    EXPECT_NE(weights.quantized(), nullptr) << module;
    EXPECT_EQ(checksum(weights), entry[2].get<uint64_t>()) << module;
  }
}

TEST_P(Tool, GivesTheLogitsOfAFloatRunOnThoseWeights) {
  for (const std::string& backend : backend_names()) {
    const float error = error_of(logits_on(backend));
    RecordProperty(backend, testing::PrintToString(error));
    EXPECT_LT(error, backend == "reference" ? kFloat32Tolerance : kRoundedInputsTolerance)
        << backend;
  }
}

TEST_P(Tool, GivesTheSameBitsInAnyChunking) {
  const std::string backend = backend_names().at(1);
  const std::vector<float> whole = logits_on(backend);
  for (const int rows : {1, 37}) EXPECT_EQ(logits_on(backend, {.chunk_rows = rows}), whole) << rows;
}

TEST_P(Tool, CanBeRequantizedToMxfp6) {
  const std::string backend = backend_names().at(1);
  const std::vector<float> logits = logits_on(backend, {}, WeightFormat::mxfp6);
  EXPECT_NE(logits, logits_on(backend));
  EXPECT_LT(error_of(logits), kMxfp6Tolerance);
}

TEST_P(Tool, IsMeasuredFromItsConfigAlone) {
  ThreadPool pool(1);
  const auto counter = [&] { return make_cpu_backend(pool, {.measure_only = true}); };
  const LoadOptions options{.limits = kTestLimits};
  const Footprint real = measure_model(config, open_checkpoint(config), *counter(), options);
  const Footprint guessed = measure_model(config, *counter(), options);
  EXPECT_EQ(guessed.parameters, real.parameters);
  EXPECT_EQ(guessed.format_name, real.format_name);
  // The guess leaves the head in floats.
  if (record.at("weights").contains("lm_head")) return;
  EXPECT_NEAR(guessed.memory.weights, real.memory.weights, 0.05 * real.memory.weights);
}

}  // namespace
}  // namespace tokenmill
