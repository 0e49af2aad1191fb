#include "quant/block_formats.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace tokenmill {
namespace {

template <class Block>
void expect_block(const Block& block, int scale, const decltype(Block::codes)& codes,
                  const BlockValues& decoded) {
  EXPECT_EQ(block.scale, scale);
  EXPECT_EQ(block.codes, codes);
  EXPECT_EQ(decode(block), decoded);
}

// The vectors in these two tests agree with Microsoft's microxcaling library, rounding to even.
TEST(Mxfp6, MatchesKnownVectors) {
  expect_block(encode_mxfp6(BlockValues{1, -0.5, 0.3, 0.1, -0.02, 0.007, 1.99}), 125,
               {0x18, 0x30, 0x0A, 0x03, 0x21, 0x00, 0x1F},
               {1, -0.5, 0.3125, 0.09375, -0.03125, 0, 1.875});
  expect_block(encode_mxfp6(BlockValues{7.75, 0.0625, 0.1875, 1.0625, 2.125, -4.25, 1.9375}), 127,
               {0x1F, 0x00, 0x02, 0x08, 0x10, 0x38, 0x10}, {7.5, 0, 0.25, 1, 2, -4, 2});
  expect_block(encode_mxfp6(BlockValues{0.05, -0.031, 0.012, 0.0009}), 120,
               {0x1D, 0x38, 0x0C, 0x01}, {0.05078125, -0.03125, 0.01171875, 0.0009765625});
}

TEST(Mxint8, MatchesKnownVectors) {
  expect_block(encode_mxint8(BlockValues{1, -0.5, 0.3, 1.999, -1.999, 0.0078125, 0.0234375}), 127,
               {64, -32, 19, 127, -127, 0, 2},
               {1, -0.5, 0.296875, 1.984375, -1.984375, 0, 0.03125});
  expect_block(encode_mxint8(BlockValues{100, -37.5, 2.5, 0.4}), 133, {100, -38, 2, 0},
               {100, -38, 2, 0});
}

TEST(MxScale, ComesFromTheExponentBits) {
  EXPECT_EQ(encode_mxint8(BlockValues{1023.99994F}).scale, 127 + 9);
  EXPECT_EQ(encode_mxint8(BlockValues{}).scale, 0);
  EXPECT_EQ(encode_mxfp6(BlockValues{0x1p-126F}).scale, 0);
  EXPECT_EQ(decode(encode_mxfp6(BlockValues{0x1p-126F}))[0], 0x1p-126F);
}

TEST(BlockFormats, OneBrokenValueSpoilsItsBlock) {
  for (const float broken : {NAN, INFINITY, -INFINITY}) {
    const BlockValues values = {1, broken};
    EXPECT_TRUE(std::isnan(decode(encode_int8(values))[0]));
    EXPECT_TRUE(std::isnan(decode(encode_mxfp6(values))[0]));
    EXPECT_TRUE(std::isnan(decode(encode_mxint8(values))[0]));
  }
}

BlockValues random_block(std::mt19937& random) {
  std::normal_distribution<float> normal(0, std::ldexp(1.0F, static_cast<int>(random() % 40) - 28));
  BlockValues values;
  for (float& value : values) value = normal(random);
  return values;
}

TEST(Mxfp6, NoCodeIsNearerThanTheChosenOne) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    const BlockValues values = random_block(random);
    const Mxfp6Block block = encode_mxfp6(values);
    const BlockValues decoded = decode(block);
    for (int i = 0; i < kBlockValues; ++i) {
      for (int code = 0; code < 64; ++code) {
        const double other = e2m3_eighths(code) / 8.0 * e8m0_to_float(block.scale);
        ASSERT_LE(std::abs(double{decoded[i]} - values[i]), std::abs(other - values[i]));
      }
    }
  }
}

TEST(Int8, ErrsByAtMostHalfAStepAndUsesTheWholeRange) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 1000; ++trial) {
    const BlockValues values = random_block(random);
    const Int8Block block = encode_int8(values);
    const BlockValues decoded = decode(block);
    const float step = f16_to_float(block.scale);
    int largest = 0;
    for (int i = 0; i < kBlockValues; ++i) {
      ASSERT_LE(std::abs(decoded[i] - values[i]), step * 0.5001F);
      largest = std::max(largest, std::abs(block.codes[i]));
    }
    ASSERT_TRUE(largest == 127 || step <= 0x1p-14F) << largest;
  }
}

}  // namespace
}  // namespace tokenmill
