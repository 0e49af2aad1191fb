#include "layers/sharding.h"

#include <gmock/gmock.h>

namespace tokenmill {
namespace {

TEST(ShareHeads, GivesEveryQueryHeadToOneRankAlongWithItsKeyHead) {
  for (int keys = 1; keys <= 8; ++keys) {
    for (int group = 1; group <= 7; ++group) {
      for (int ranks = 2; ranks <= keys * group; ++ranks) {
        int next = 0;
        for (int rank = 0; rank < ranks; ++rank) {
          const HeadShares shares = share_heads(keys * group, keys, {rank, ranks});
          const Range own = shares.queries.own();
          ASSERT_EQ(own.first, std::exchange(next, own.end()));
          ASSERT_GT(own.count, 0);
          ASSERT_EQ(shares.own_keys.first, own.first / group);
          ASSERT_EQ(shares.own_keys.end() - 1, (own.end() - 1) / group);
          ASSERT_EQ(own.count % shares.own_keys.count, 0);
        }
        ASSERT_EQ(next, keys * group);
      }
    }
  }
}

TEST(ShareOut, CutsAWideMatrixBetweenPanelsAndANarrowOneAnywhere) {
  using testing::ElementsAre;
  EXPECT_THAT(share_out(50'257, {0, 2}, "").by_rank,
              ElementsAre(Range{0, 25'120}, Range{25'120, 25'137}));
  EXPECT_THAT(share_out(40, {0, 3}, "").by_rank,
              ElementsAre(Range{0, 13}, Range{13, 13}, Range{26, 14}));
}

}  // namespace
}  // namespace tokenmill
