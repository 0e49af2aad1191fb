#include "engine/kv_budget.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"

namespace tokenmill {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr size_t kMiB = size_t{1} << 20;

// A page is 1 MiB, and a sequence takes 512 of them.
KvBudget budget(const EngineOptions& options, size_t limit_in_mib, std::vector<int> windows = {0}) {
  return choose_kv_budget(options, {.memory_limit = limit_in_mib * kMiB,
                                    .model = {.weights = 700 * kMiB, .scratch = 50 * kMiB},
                                    .page_bytes = kMiB,
                                    .scheduler = {.windows = std::move(windows)},
                                    .wanted_length = 8192});
}

TEST(KvBudget, IsAShareOfMemoryLessWeightsScratchAndAReserve) {
  EXPECT_EQ(budget({}, 4000).pages, 3600 - 750 - 450);
  EXPECT_EQ(budget({.gpu_memory_utilization = 0.5}, 4000).pages, 2000 - 750 - 250);
  EXPECT_EQ(budget({}, 100'000).pages, 90'000 - 750 - 1024);
}

TEST(KvBudget, IdlePagesAreCappedOnlyWithoutAFlag) {
  EXPECT_EQ(budget({}, 100'000).max_idle_pages, 4096);
  EXPECT_EQ(budget({.max_num_seqs = 2}, 100'000).pages, 4096 + 2 * 512);
  const KvBudget flagged = budget({.gpu_memory_utilization = 0.9}, 100'000);
  EXPECT_EQ(flagged.max_idle_pages, flagged.pages);
}

TEST(KvBudget, AnExplicitSizeWins) {
  EngineOptions options{.gpu_memory_utilization = 0.1, .kv_cache_memory_bytes = 5000 * kMiB + 1};
  EXPECT_EQ(budget(options, 1000).pages, 5000);
  options.num_gpu_blocks_override = 600;
  EXPECT_EQ(budget(options, 1000).pages, 600);
  options.block_size = 8;
  EXPECT_EQ(budget(options, 1000).pages, 300);
}

TEST(KvBudget, ALengthThatDoesNotFitIsLoweredUnlessItWasAskedFor) {
  EngineOptions options{.num_gpu_blocks_override = 8};
  EXPECT_EQ(budget(options, 4000).max_model_len, 128);
  options.max_model_len = EngineOptions::kFitMemory;
  EXPECT_EQ(budget(options, 4000).max_model_len, 128);
  options.max_model_len = 8192;
  EXPECT_THAT(
      [&] { budget(options, 4000); },
      ThrowsMessage<Error>(AllOf(HasSubstr("--max-model-len 8192 needs 512.0 MiB"),
                                 HasSubstr("128 tokens"), HasSubstr("--num-gpu-blocks-override"))));
  options.num_gpu_blocks_override = 512;
  EXPECT_EQ(budget(options, 4000).max_model_len, 8192);
}

TEST(KvBudget, NoRoomAtAllIsAnErrorWithTheNumbers) {
  EXPECT_THAT([] { budget({}, 800); },
              ThrowsMessage<Error>(AllOf(HasSubstr("800.0 MiB"), HasSubstr("weights (700.0 MiB)"),
                                         HasSubstr("--gpu-memory-utilization"))));
}

TEST(KvBudget, AWindowNeedsPagesOnlyForItselfAndAStep) {
  // A step has 512 rows, so each window takes (511 + 512) / 16 pages, rounded up, and one more.
  const EngineOptions options{.kv_cache_memory_bytes = (400 + 2 * 65) * kMiB};
  EXPECT_EQ(budget(options, 4000, {0, 512, 512}).max_model_len, 400 * 16);
  EXPECT_EQ(budget(options, 4000, {512, 512}).max_model_len, 8192);
  EXPECT_EQ(budget({.num_gpu_blocks_override = 8}, 4000, {0, 512, 512}).max_model_len, 128);
}

}  // namespace
}  // namespace tokenmill
