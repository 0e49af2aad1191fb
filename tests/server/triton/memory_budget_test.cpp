#include "server/triton/memory_budget.h"

#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "engine/kv_budget.h"

namespace tokenmill::triton {
namespace {

constexpr size_t kMiB = size_t{1} << 20;
constexpr size_t kGiB = size_t{1} << 30;

// Loads them in order.
std::vector<MemoryGrant> share_among(size_t usable, std::span<const MemoryNeed> needs,
                                     bool keeps_room = false) {
  std::vector<MemoryGrant> grants;
  size_t taken = 0;
  for (size_t i = 0; i < needs.size(); ++i) {
    grants.push_back(
        share_memory(usable, taken, needs[i], needs.subspan(i + 1), keeps_room).value());
    taken += grants.back().bytes;
  }
  return grants;
}

TEST(MemoryBudget, ALoneModelGetsWhatServeGivesIt) {
  const std::vector<MemoryNeed> needs = {{kGiB, 100 * kGiB}};
  EXPECT_NEAR(share_among(10 * kGiB, needs)[0].memory_limit, 10 * kGiB, 4);
}

TEST(MemoryBudget, WhatIsLeftIsSharedEquallyAmongThoseThatCanUseIt) {
  const std::vector<MemoryNeed> needs = {{kGiB, 100 * kGiB}, {kGiB, kGiB}, {3 * kGiB, 100 * kGiB}};
  const auto grants = share_among(10 * kGiB, needs);
  EXPECT_NEAR(grants[0].bytes, 3 * kGiB, 4);
  EXPECT_EQ(grants[1].bytes, kGiB);
  EXPECT_NEAR(grants[2].bytes, 5 * kGiB, 4);
}

TEST(MemoryBudget, AnExplicitShareIsOfAllMemoryButLeavesOthersTheirNeed) {
  const std::vector<MemoryNeed> modest = {{kGiB, 100 * kGiB, 0.5}, {kGiB, 100 * kGiB, 0.25}};
  EXPECT_EQ(share_among(16 * kGiB, modest)[0].bytes, 8 * kGiB);
  EXPECT_EQ(share_among(16 * kGiB, modest)[1].bytes, 4 * kGiB);
  const std::vector<MemoryNeed> greedy = {{kGiB, 100 * kGiB, 0.9}, {4 * kGiB, 100 * kGiB, 0.9}};
  EXPECT_EQ(share_among(16 * kGiB, greedy)[0].bytes, 12 * kGiB);
  EXPECT_EQ(share_among(16 * kGiB, greedy)[1].bytes, 4 * kGiB);
  const std::vector<MemoryNeed> mixed = {{kGiB, 100 * kGiB, 0.9}, {4 * kGiB, 100 * kGiB}};
  EXPECT_EQ(share_among(10 * kGiB, mixed)[1].bytes, 4 * kGiB);
}

TEST(MemoryBudget, BlocksSmallerThanAPageCountAsTheEngineRoundsThem) {
  EngineOptions options;
  options.block_size = 8;
  options.num_gpu_blocks_override = 5;
  const ModelSize size{.token_bytes = kMiB};
  const KvBudgetInputs inputs{.page_bytes = 16 * kMiB, .wanted_length = 40};
  const size_t cache = choose_kv_budget(options, inputs).pages * inputs.page_bytes;
  EXPECT_EQ(memory_need(size, options).least, with_reserve(cache));
}

TEST(MemoryBudget, ModelsThatFitTogetherAllGetTheirContextAndNoMoreThanThereIs) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::vector<ModelSize> sizes(1 + random() % 5);
    std::vector<EngineOptions> options(sizes.size());
    std::vector<MemoryNeed> needs;
    size_t usable = random() % 3 == 0 ? 0 : random() % 20'000 * kMiB;
    for (size_t i = 0; i < sizes.size(); ++i) {
      options[i].max_model_len = 16 * (1 + random() % 500);
      if (random() % 3 == 0) options[i].gpu_memory_utilization = 0.9;
      const size_t token_bytes = 1024 * (1 + random() % 200);
      sizes[i] = {random() % 9000 * kMiB, token_bytes, token_bytes * *options[i].max_model_len};
      needs.push_back(memory_need(sizes[i], options[i]));
      usable += needs.back().least * 10 / 9 + 1;
    }
    const auto grants = share_among(usable, needs, random() % 2 == 0);
    size_t used = 0;
    for (size_t i = 0; i < sizes.size(); ++i) {
      const KvBudgetInputs inputs{.memory_limit = grants[i].memory_limit,
                                  .model = {.weights = sizes[i].fixed_bytes},
                                  .page_bytes = 16 * sizes[i].token_bytes,
                                  .wanted_length = *options[i].max_model_len};
      const size_t bytes =
          sizes[i].fixed_bytes + choose_kv_budget(options[i], inputs).pages * inputs.page_bytes;
      ASSERT_LE(bytes, grants[i].bytes);
      used += grants[i].bytes;
    }
    ASSERT_LE(used, usable);
  }
}

}  // namespace
}  // namespace tokenmill::triton
