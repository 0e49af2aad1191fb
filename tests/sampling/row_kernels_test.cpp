#include "sampling/row_kernels.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <vector>

namespace tokenmill {
namespace {

TEST(RowKernels, ExponentialIsAccurateAndUnderflowsToZero) {
  std::vector<float> logits(8690);
  for (size_t i = 0; i < logits.size(); ++i) logits[i] = -0.01F * static_cast<float>(i);
  std::vector<float> weights(logits.size());
  exponentiate(logits, 0, 1, weights);
  EXPECT_EQ(weights[0], 1);
  for (size_t i = 0; i < logits.size(); ++i) {
    ASSERT_NEAR(weights[i] / std::exp(double{logits[i]}), 1, 3e-7) << logits[i];
  }

  logits = {-88, -1e4F, -3e38F, kRuledOut};
  weights.assign(logits.size(), 1);
  exponentiate(logits, 0, 1, weights);
  EXPECT_THAT(weights, testing::Each(0));
}

TEST(RowKernels, SumKeepsALongTailBesideItsHead) {
  std::vector<float> weights(150'001, 2e-8F);
  weights[0] = 1;
  EXPECT_NEAR(sum(weights), 1.003, 1e-6);
}

TEST(RowKernels, BlockMaximaHandleNegativesAndAShortLastBlock) {
  std::vector<float> values(2 * kRowBlock + 3, kRuledOut);
  values[5] = -7;
  values[kRowBlock - 1] = -2;
  values.back() = 0.5F;
  std::vector<float> maxima(3);
  find_block_maxima(values, maxima);
  EXPECT_THAT(maxima, testing::ElementsAre(-2, kRuledOut, 0.5F));
}

}  // namespace
}  // namespace tokenmill
