#include "scheduler/page_pool.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace tokenmill {
namespace {

// Leaves an idle page that is cached under one token.
PageId cache_page(PagePool& pool, TokenId token) {
  const PageId page = pool.allocate();
  const PrefixId prefix = pool.prefixes().hold({.tokens = {&token, 1}});
  pool.publish(page, prefix, 0);
  pool.prefixes().let_go(prefix);
  pool.drop(page);
  return page;
}

bool is_cached(const PagePool& pool, TokenId token) {
  return pool.prefixes().find({.tokens = {&token, 1}}).has_value();
}

TEST(PagePool, ReusesSparePagesThenUntouchedOnesThenCachedOnes) {
  PagePool pool({.pages = 3, .max_idle_pages = 3});
  const PageId cached = cache_page(pool, 7);
  const PageId spare = pool.allocate();
  pool.drop(spare);
  EXPECT_EQ(pool.allocate(), spare);
  EXPECT_EQ(pool.allocate(), 2);
  EXPECT_TRUE(is_cached(pool, 7));
  EXPECT_EQ(pool.allocate(), cached);
  EXPECT_FALSE(is_cached(pool, 7));
  EXPECT_EQ(pool.available(), 0);
}

TEST(PagePool, AFullCacheIsRecycledRatherThanGrown) {
  PagePool pool({.pages = 1000, .max_idle_pages = 2});
  for (TokenId token = 0; token < 50; ++token) EXPECT_LT(cache_page(pool, token), 2);
  EXPECT_TRUE(is_cached(pool, 48) && is_cached(pool, 49));
}

TEST(PagePool, TrimGivesUpSparePagesBeforeCachedOnes) {
  PagePool pool({.pages = 10, .max_idle_pages = 1});
  const PageId first = pool.allocate();
  const PageId second = pool.allocate();
  cache_page(pool, 7);
  pool.drop(first);
  pool.drop(second);
  EXPECT_THAT(pool.trim(), testing::UnorderedElementsAre(first, second));
  EXPECT_TRUE(is_cached(pool, 7));
  EXPECT_THAT(pool.trim(), testing::IsEmpty());
}

}  // namespace
}  // namespace tokenmill
