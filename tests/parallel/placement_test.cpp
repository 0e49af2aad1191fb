#include "parallel/placement.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <numeric>

namespace tokenmill::parallel {
namespace {

using testing::ElementsAre;

// hwloc takes a made-up machine from its environment. As on Linux, the second threads of all cores
// are numbered after the first.
class TwoSockets : public testing::Test {
 protected:
  TwoSockets() {
    setenv("HWLOC_SYNTHETIC", "pack:2 [numa] core:2 pu:2(indexes=0,4,1,5,2,6,3,7)", 1);
    std::iota(all.begin(), all.end(), 0);
  }
  ~TwoSockets() override { unsetenv("HWLOC_SYNTHETIC"); }

  std::vector<int> all = std::vector<int>(8);
};

TEST_F(TwoSockets, RanksGetWholeSocketsOrWholeCores) {
  EXPECT_THAT(deal_cpus(all, 2), ElementsAre(ElementsAre(0, 1, 4, 5), ElementsAre(2, 3, 6, 7)));
  EXPECT_THAT(deal_cpus(all, 4), ElementsAre(ElementsAre(0, 4), ElementsAre(1, 5),
                                             ElementsAre(2, 6), ElementsAre(3, 7)));
}

TEST_F(TwoSockets, EveryAllowedCpuGoesToExactlyOneRank) {
  for (unsigned mask = 1; mask < 256; mask += 3) {
    std::vector<int> allowed = all;
    std::erase_if(allowed, [mask](int cpu) { return (mask >> cpu & 1) == 0; });
    for (int ranks = 1; ranks <= std::ssize(allowed); ++ranks) {
      std::vector<int> dealt;
      for (const std::vector<int>& cpus : deal_cpus(allowed, ranks)) {
        EXPECT_FALSE(cpus.empty());
        dealt.insert(dealt.end(), cpus.begin(), cpus.end());
      }
      EXPECT_THAT(dealt, testing::UnorderedElementsAreArray(allowed)) << ranks << " ranks";
    }
  }
}

}  // namespace
}  // namespace tokenmill::parallel
