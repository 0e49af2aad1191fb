#include "scheduler/scheduler.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>

#include "scheduler/simulation.h"

namespace tokenmill {
namespace {

using testing::ElementsAre;
using testing::Pair;

std::vector<TokenId> counting(TokenId first, int count) {
  std::vector<TokenId> tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

// Each sequence's id and row count.
std::vector<std::pair<SequenceId, int>> rows_of(const Schedule& schedule) {
  std::vector<std::pair<SequenceId, int>> rows;
  rows.reserve(schedule.sequences.size());
  for (size_t i = 0; i < schedule.sequences.size(); ++i) {
    rows.emplace_back(schedule.sequences[i].id, schedule.plan.sequences[i].row_count);
  }
  return rows;
}

int cached_tokens(Simulation& simulation, const NewSequence& sequence) {
  simulation.add(sequence, 1);
  const int cached = simulation.step().sequences.at(0).cached_tokens;
  simulation.finish();
  return cached;
}

TEST(Scheduler, GeneratingRowsComeFirstAndPromptsTakeTheRest) {
  Simulation simulation({.pages = 100, .max_sequences = 4, .max_step_rows = 10});
  simulation.add({1, counting(0, 4)}, 9);
  simulation.add({2, counting(100, 20)}, 9);
  simulation.add({3, counting(200, 6)}, 9);
  EXPECT_THAT(rows_of(simulation.step()), ElementsAre(Pair(1, 4), Pair(2, 6)));
  EXPECT_THAT(rows_of(simulation.step()), ElementsAre(Pair(1, 1), Pair(2, 9)));
  EXPECT_THAT(rows_of(simulation.step()), ElementsAre(Pair(1, 1), Pair(2, 5), Pair(3, 4)));
  EXPECT_THAT(rows_of(simulation.step()), ElementsAre(Pair(1, 1), Pair(2, 1), Pair(3, 2)));
}

TEST(Scheduler, AWorkLimitShrinksChunksOnlyWhileOthersGenerate) {
  Simulation simulation({.pages = 200});
  const WorkLimit limit{.total = 20'000, .row_work = 100, .min_prompt_rows = 25};
  simulation.add({1, counting(0, 500)}, 9);
  EXPECT_THAT(rows_of(simulation.step(limit)), ElementsAre(Pair(1, 500)));
  simulation.add({2, counting(1000, 1000)}, 1);
  // 600 + (100 + ... + 220) <= 20000, and then rows cost more as their positions grow.
  EXPECT_THAT(rows_of(simulation.step(limit)), ElementsAre(Pair(1, 1), Pair(2, 121)));
  EXPECT_THAT(rows_of(simulation.step(limit)), ElementsAre(Pair(1, 1), Pair(2, 75)));
  EXPECT_THAT(rows_of(simulation.step({0, 100, 25})), ElementsAre(Pair(1, 1), Pair(2, 25)));
}

TEST(Scheduler, TheCacheMatchesWholePagesOfExactTokensAndSalt) {
  Simulation simulation({.pages = 100});
  EXPECT_EQ(cached_tokens(simulation, {1, counting(0, 33)}), 0);
  EXPECT_EQ(cached_tokens(simulation, {2, counting(0, 33)}), 32);
  EXPECT_EQ(cached_tokens(simulation, {3, counting(0, 32)}), 16) << "the last token needs logits";
  EXPECT_EQ(cached_tokens(simulation, {4, counting(0, 31)}), 16);
  std::vector<TokenId> other = counting(0, 33);
  other[1] = 99;
  EXPECT_EQ(cached_tokens(simulation, {5, other}), 0);
  EXPECT_EQ(cached_tokens(simulation, {.id = 6, .prompt = other, .cache_salt = "a"}), 0);
  EXPECT_EQ(cached_tokens(simulation, {.id = 7, .prompt = other, .cache_salt = "a"}), 32);
  EXPECT_EQ(cached_tokens(simulation, {.id = 8, .prompt = other, .scores_prompt = true}), 0);
  EXPECT_EQ(simulation.scheduler().counters().cached_tokens, 96);
}

TEST(Scheduler, GeneratedTokensAreCachedToo) {
  Simulation simulation({.pages = 100});
  simulation.add({1, {5}}, 40);
  simulation.finish();
  EXPECT_EQ(cached_tokens(simulation, {2, std::vector<TokenId>(60, 5)}), 32);
}

TEST(Scheduler, EvictionTakesTheEndOfTheLeastRecentlyUsedPrefix) {
  Simulation simulation({.pages = 5});
  cached_tokens(simulation, {1, counting(0, 33)});
  cached_tokens(simulation, {2, counting(100, 33)});
  EXPECT_EQ(cached_tokens(simulation, {3, counting(0, 33)}), 32);
  cached_tokens(simulation, {4, counting(200, 17)});
  EXPECT_EQ(cached_tokens(simulation, {5, counting(0, 33)}), 32);
  EXPECT_EQ(cached_tokens(simulation, {6, counting(100, 33)}), 16);
}

TEST(Scheduler, TheNewestIsPreemptedAndResumesBeforeLaterArrivals) {
  Simulation simulation({.pages = 2, .prefix_caching = false});
  simulation.add({.id = 1, .prompt = counting(0, 16), .priority = 9}, 2);
  simulation.add({2, counting(100, 16)}, 2);
  simulation.add({3, counting(200, 4)}, 1);
  EXPECT_THAT(rows_of(simulation.step()), ElementsAre(Pair(1, 16), Pair(2, 16)));
  EXPECT_THAT(rows_of(simulation.step()), ElementsAre(Pair(1, 1)));
  EXPECT_THAT(rows_of(simulation.step()), ElementsAre(Pair(2, 17)));
  EXPECT_EQ(simulation.scheduler().counters().preemptions, 1);
}

TEST(Scheduler, ByPriorityTheLowestValueRunsFirstAndIsPreemptedLast) {
  Simulation simulation({.pages = 2, .by_priority = true});
  simulation.add({.id = 1, .prompt = counting(0, 10), .priority = 5}, 20);
  simulation.step();
  simulation.add({.id = 2, .prompt = counting(100, 16), .priority = 3}, 2);
  simulation.add({.id = 3, .prompt = counting(200, 16), .priority = -1}, 2);
  EXPECT_THAT(rows_of(simulation.step()), ElementsAre(Pair(1, 1), Pair(3, 16)));
  EXPECT_THAT(rows_of(simulation.step()), ElementsAre(Pair(3, 1)));
  EXPECT_THAT(rows_of(simulation.step()), ElementsAre(Pair(2, 16), Pair(1, 12)));
}

TEST(Scheduler, TheCacheKeepsAdaptersAndImagesApart) {
  Simulation simulation({.pages = 100});
  const auto cached = [&](AdapterId adapter, std::vector<ContentMark> marks) {
    return cached_tokens(
        simulation, {.prompt = counting(0, 50), .adapter = adapter, .marks = std::move(marks)});
  };
  EXPECT_EQ(cached(kNoAdapter, {}), 0);
  EXPECT_EQ(cached(0, {}), 0);
  EXPECT_EQ(cached(1, {}), 0);
  EXPECT_EQ(cached(0, {}), 48);
  EXPECT_EQ(cached(0, {{20, "cat"}}), 16);
  EXPECT_EQ(cached(0, {{20, "dog"}}), 16);
  EXPECT_EQ(cached(0, {{21, "cat"}}), 16);
  EXPECT_EQ(cached(0, {{20, "cat"}, {40, "dog"}}), 32);
  EXPECT_EQ(cached(0, {{20, "cat"}}), 48);
  simulation.reset_prefix_cache();
  EXPECT_EQ(cached(0, {}), 0);
}

TEST(Scheduler, ASequenceOutgrowsThePoolBehindItsWindowAndItsEndStaysCached) {
  Simulation simulation({.pages = 6, .max_sequences = 1, .max_step_rows = 16, .windows = {32}});
  EXPECT_EQ(cached_tokens(simulation, {1, counting(0, 1000)}), 0);
  EXPECT_EQ(cached_tokens(simulation, {2, counting(0, 1010)}), 992);
  EXPECT_EQ(cached_tokens(simulation, {3, counting(0, 500)}), 0) << "those pages are long gone";
  EXPECT_EQ(simulation.scheduler().counters().preemptions, 0);
}

TEST(Scheduler, OnlyTheBaseModelPassesARequestThatWaitsForAnAdaptersPlace) {
  Simulation simulation({.pages = 100, .max_adapters = 1});
  for (SequenceId id = 1; const AdapterId adapter : {0, 1, 0, kNoAdapter}) {
    simulation.add({.id = id++, .prompt = counting(0, 4), .adapter = adapter}, 1);
  }
  EXPECT_THAT(simulation.scheduler().waiting_adapters(), ElementsAre(0, 1));
  EXPECT_THAT(rows_of(simulation.step()), ElementsAre(Pair(1, 4), Pair(4, 4)));
  EXPECT_THAT(rows_of(simulation.step()), ElementsAre(Pair(2, 4)));
  EXPECT_THAT(rows_of(simulation.step()), ElementsAre(Pair(3, 4)));
}

TEST(Scheduler, AnEncodersPromptsRunWholeAndTakeNoPages) {
  Simulation simulation({.max_sequences = 4,
                         .max_step_rows = 10,
                         .prefix_caching = false,
                         .windows = {},
                         .chunks_prompts = false});
  for (SequenceId id = 1; const int length : {4, 5, 2, 10}) {
    simulation.add({id++, counting(0, length)}, 1);
  }
  EXPECT_THAT(rows_of(simulation.step()), ElementsAre(Pair(1, 4), Pair(2, 5)));
  EXPECT_THAT(rows_of(simulation.step()), ElementsAre(Pair(3, 2)));
  EXPECT_THAT(rows_of(simulation.step()), ElementsAre(Pair(4, 10)));
}

TEST(Scheduler, ADraftLeavesItsSequenceOnAPageThatItFillsForAnother) {
  Simulation simulation({.pages = 100});
  simulation.add({1, std::vector<TokenId>(15)}, 9);
  simulation.step();
  simulation.add({2, std::vector<TokenId>(17)}, 9);
  const Schedule& schedule = simulation.step({}, [] { return Simulation::Guesses{2, 2}; });
  EXPECT_THAT(rows_of(schedule), ElementsAre(Pair(1, 3), Pair(2, 3)));
  EXPECT_EQ(simulation.copied_pages(), 0);
}

}  // namespace
}  // namespace tokenmill
