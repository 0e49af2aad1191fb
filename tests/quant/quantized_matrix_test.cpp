#include "quant/quantized_matrix.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "base/error.h"
#include "quant/block_formats.h"
#include "quant/matrix_part.h"

namespace tokenmill {
namespace {

using Values = std::vector<float>;

// Two groups. Every code is the row's index plus 3.
QuantizedMatrix two_groups() {
  return {.scheme = {.bits = 4, .group = 16, .offset = GroupOffset::zero_point},
          .rows = 4,
          .columns = 32,
          .name = "a: b",
          .read_row = [](int row, QuantizedRow& to) {
            std::ranges::fill(to.codes, row + 3);
            to.scales = {0.5F, 2};
            to.zero_points = {1, 8};
          }};
}

Values decoded(const MatrixPart& part, int row) {
  Values values(part.columns());
  part.decode(row, values);
  return values;
}

std::string complaint(const QuantizedMatrix& matrix) {
  try {
    decoded(matrix, 0);
  } catch (const Error& error) {
    return error.what();
  }
  return "none";
}

TEST(QuantizedMatrix, DecodesSlicesAndActivationOrder) {
  QuantizedMatrix matrix = two_groups();
  EXPECT_EQ(decoded(matrix, 0)[15], 1);
  EXPECT_EQ(decoded(matrix, 0)[16], -10);
  EXPECT_EQ(decoded(MatrixPart(matrix).slice(1, 3).slice(1, 1), 0)[0], 2);
  for (int i = 0; i < 32; ++i) matrix.column_groups.push_back(1 - i % 2);
  EXPECT_EQ(decoded(matrix, 0)[0], -10);
  EXPECT_EQ(decoded(matrix, 0)[31], 1);
  EXPECT_EQ(matrix.columns_by_group()[1], 3);
}

TEST(QuantizedMatrix, NamesWhatItCannotRun) {
  QuantizedMatrix matrix = two_groups();
  matrix.scheme.group = 8;
  EXPECT_EQ(complaint(matrix),
            "a: b has groups of 8 weights, but only multiples of 16 are supported");
  matrix.scheme = {.codes = CodeType::e2m1, .bits = 4, .group = 16};
  EXPECT_EQ(complaint(matrix),
            "a: b has groups of 16 weights, but only multiples of 32 are supported");
  matrix = two_groups();
  for (const int group : {0, 2, -1}) {
    matrix.column_groups.assign(32, group);
    EXPECT_EQ(complaint(matrix), "a: b has group indices that do not put 16 columns in each group");
  }
  matrix = two_groups();
  matrix.inputs.rounding = {0, 0};
  EXPECT_EQ(complaint(matrix), "a: b has the input scale 0, which is not a positive number");
  matrix = two_groups();
  matrix.scheme = {.codes = CodeType::e4m3};
  matrix.read_row = [](int, QuantizedRow& to) { to.codes[7] = 0xFF; };
  EXPECT_EQ(complaint(matrix), "a: b has a weight that is NaN");
}

TEST(E4m3, HasThePublishedValues) {
  EXPECT_EQ(e4m3_to_float(0x01), 0x1p-9F);
  EXPECT_EQ(e4m3_to_float(0x38), 1);
  EXPECT_EQ(e4m3_to_float(0xFE), -448);
  EXPECT_TRUE(std::isnan(e4m3_to_float(0x7F)));
}

// Rounding each group between its extremes would leave 7.8%.
TEST(Int4, LosesLittleOfGaussianWeightsOfAnySize) {
  for (const float deviation : {1e-3F, 0.05F, 1e3F}) {
    std::mt19937 random(1);
    std::normal_distribution<float> normal(0, deviation);
    Values exact(20'001);
    for (float& value : exact) value = normal(random);
    Values rounded = exact;
    round_to(WeightFormat::int4, rounded);
    double squares = 0;
    for (size_t i = 0; i < exact.size(); ++i) squares += std::pow(rounded[i] - exact[i], 2);
    EXPECT_LT(std::sqrt(squares / exact.size()) / deviation, 0.072) << deviation;
  }
}

TEST(Int4, KeepsZerosAndConstants) {
  Values values(64, 0);
  std::fill_n(values.begin(), 32, -127);
  Values rounded = values;
  round_to(WeightFormat::int4, rounded);
  EXPECT_EQ(rounded, values);
}

}  // namespace
}  // namespace tokenmill
