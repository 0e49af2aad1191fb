#include "cli/bench/arrivals.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <numeric>

#include "cli/bench/distribution.h"

namespace tokenmill::bench {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A gamma distribution's variance is its squared mean over its shape.
TEST(Arrivals, GapsHaveTheRateAndTheBurstiness) {
  for (const double burstiness : {0.25, 1.0, 9.0, kInfinity}) {
    std::vector<double> gaps = draw_arrivals(50'000, 4, burstiness, 1);
    std::adjacent_difference(gaps.begin(), gaps.end(), gaps.begin());
    const Distribution spread(gaps);
    EXPECT_NEAR(spread.mean(), 0.25, 1e-9);
    EXPECT_NEAR(spread.deviation(), 0.25 / std::sqrt(burstiness), 0.01) << burstiness;
  }
}

TEST(Arrivals, ExtremesStayFinite) {
  EXPECT_THAT(draw_arrivals(3, kInfinity, 1, 1), testing::ElementsAre(0, 0, 0));
  EXPECT_EQ(draw_arrivals(4, 2, 1e-6, 1).back(), 2);
}

}  // namespace
}  // namespace tokenmill::bench
