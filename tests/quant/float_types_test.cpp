#include "quant/float_types.h"

#include <gtest/gtest.h>

#include <cmath>

namespace tokenmill {
namespace {

struct HalfType {
  uint16_t (*narrow)(float);
  float (*widen)(uint16_t);
  uint16_t infinity;
};

class SixteenBitFloat : public testing::TestWithParam<HalfType> {};

TEST_P(SixteenBitFloat, EveryValueSurvivesARoundTrip) {
  const auto [narrow, widen, infinity] = GetParam();
  for (int bits = 0; bits < 65536; ++bits) {
    if ((bits & 0x7FFF) > infinity) {
      ASSERT_TRUE(std::isnan(widen(narrow(widen(bits))))) << bits;
    } else {
      ASSERT_EQ(narrow(widen(bits)), bits);
    }
  }
}

TEST_P(SixteenBitFloat, RoundsToNearestAndTiesToEven) {
  const auto [narrow, widen, infinity] = GetParam();
  for (int low = 0; low + 1 < infinity; ++low) {
    const float middle = widen(low) + (widen(low + 1) - widen(low)) / 2;
    ASSERT_EQ(narrow(middle), low + low % 2);
    ASSERT_EQ(narrow(std::nextafter(middle, 0.0F)), low);
    ASSERT_EQ(narrow(std::nextafter(middle, INFINITY)), low + 1);
  }
}

INSTANTIATE_TEST_SUITE_P(Types, SixteenBitFloat,
                         testing::Values(HalfType{float_to_f16, f16_to_float, 0x7C00},
                                         HalfType{float_to_bf16, bf16_to_float, 0x7F80}));

TEST(Float16, HasTheStandardLandmarks) {
  EXPECT_EQ(f16_to_float(0x0001), 0x1p-24F);
  EXPECT_EQ(f16_to_float(0x0400), 0x1p-14F);
  EXPECT_EQ(f16_to_float(0xC000), -2);
  EXPECT_EQ(f16_to_float(0x7BFF), 65504);
  EXPECT_EQ(float_to_f16(65519), 0x7BFF);
  EXPECT_EQ(float_to_f16(65520), 0x7C00);
  EXPECT_EQ(float_to_f16(-1e30F), 0xFC00);
}

}  // namespace
}  // namespace tokenmill
