// msModelSlim's checkpoints against its own simulation of them.

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "checkpoint/checkpoint.h"
#include "models/quantized/ascend_fixture.h"

namespace tokenmill {
namespace {

std::vector<std::string> ascend_fixtures() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(ascend_folder())) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

class Ascend : public testing::TestWithParam<std::string> {
 protected:
  std::vector<float> logits_on(const std::string& backend, const RunOptions& options = {}) const {
    return ascend_logits(GetParam(), config, backend, options);
  }

  // The largest error at each position, ascending.
  std::vector<float> errors_of(const std::vector<float>& logits, const std::string& key) const {
    const std::vector<float> wanted = floats_in(expected.at(key));
    std::vector<float> errors;
    for (size_t first = 0; first < wanted.size(); first += config.vocab_size) {
      const auto row = [&](const std::vector<float>& all) {
        return std::vector(all.begin() + first, all.begin() + first + config.vocab_size);
      };
      errors.push_back(largest_difference(row(logits), row(wanted)));
    }
    std::ranges::sort(errors);
    return errors;
  }

  const ModelConfig config = read_model_config(ascend_folder(GetParam()));
  const TestTensors expected = read_tensors(ascend_folder(GetParam()) / "expected.safetensors");
};

INSTANTIATE_TEST_SUITE_P(Quantized, Ascend, testing::ValuesIn(ascend_fixtures()),
                         [](const auto& test) {
                           std::string name = test.param;
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

// One wrong code would move a product by a hundred times the tolerance.
TEST_P(Ascend, DecodesToTheToolsWeightsAndStaysQuantized) {
  Checkpoint checkpoint = open_checkpoint(config);
  const std::vector<float> probe = floats_in(expected.at("probe"));
  int modules = 0;
  for (const auto& [module, products] : expected) {
    if (!module.ends_with("_proj") && module != "lm_head") continue;
    ++modules;
    std::vector<float> weights(checkpoint.shape_of(module + ".weight").back());
    const MatrixPart matrix = checkpoint.take_weights(module, products.shape[0], weights.size());
    ASSERT_NE(matrix.quantized(), nullptr) << module;
    EXPECT_EQ(matrix.quantized()->scheme.bits == 4,
              GetParam().starts_with("w4") ||
                  (GetParam() == "experts" && module.find(".experts.0.") != std::string::npos));
    std::vector<float> found;
    for (int row = 0; row < matrix.rows(); ++row) {
      matrix.decode(row, weights);
      found.push_back(std::inner_product(weights.begin(), weights.end(), probe.begin(), 0.0));
    }
    EXPECT_LT(largest_difference(found, floats_in(products)), 1e-5) << module;
  }
  EXPECT_GE(modules, 5);
}

// A static rounding that falls the other way moves an input by a whole step, so the tight bound is
// for the median position.
TEST_P(Ascend, GivesTheLogitsOfAFloatRunOnThoseWeights) {
  const std::vector<float> errors = errors_of(logits_on("reference"), "unrounded_logits");
  EXPECT_LT(errors[errors.size() / 2], kFloat32Tolerance);
  EXPECT_LT(errors.back(), kRoundedInputsTolerance);
}

TEST_P(Ascend, GivesTheToolsLogitsOnEveryInstructionSet) {
  for (const std::string& backend : backend_names()) {
    const std::vector<float> errors = errors_of(logits_on(backend), "logits");
    EXPECT_LT(errors[errors.size() / 2], kRoundedInputsTolerance / 2) << backend;
    EXPECT_LT(errors.back(), kRoundedInputsTolerance) << backend;
  }
}

TEST_P(Ascend, CanBeRequantizedToMxfp6) {
  const std::vector<float> errors = errors_of(
      ascend_logits(GetParam(), config, backend_names().at(1), {}, WeightFormat::mxfp6), "logits");
  EXPECT_LT(errors[errors.size() / 2], 0.5);
  EXPECT_LT(errors.back(), kMxfp6Tolerance);
}

TEST_P(Ascend, GivesTheSameBitsInAnyChunking) {
  const std::string backend = backend_names().at(1);
  const std::vector<float> whole = logits_on(backend);
  for (const int rows : {1, 7}) EXPECT_EQ(logits_on(backend, {.chunk_rows = rows}), whole) << rows;
}

}  // namespace
}  // namespace tokenmill
