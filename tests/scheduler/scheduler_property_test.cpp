#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "scheduler/page_needs.h"
#include "scheduler/simulation.h"

namespace tokenmill {
namespace {

int between(int low, int high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

SchedulerConfig any_config() {
  const int max_sequences = between(1, 8);
  std::vector<int> windows(between(1, 3));
  for (int& window : windows) window = between(0, 1) * between(1, 9);
  return {.pages = between(2, 24) * static_cast<int>(windows.size()),
          .page_tokens = between(1, 4),
          .max_idle_pages = between(0, 60),
          .max_sequences = max_sequences,
          .max_step_rows = max_sequences + between(0, 20),
          .prefix_caching = between(0, 4) > 0,
          .by_priority = between(0, 1) == 1,
          .windows = windows,
          .max_adapters = between(1, 3)};
}

// Prompts differ in one place at most, so they share prefixes of every length.
void add_any(Simulation& simulation, SequenceId id, int capacity) {
  const int length = between(1, capacity - 1);
  NewSequence sequence{.id = id,
                       .prompt = std::vector<TokenId>(length),
                       .priority = between(-1, 1),
                       .cache_salt = between(0, 5) == 0 ? "salt" : "",
                       .scores_prompt = between(0, 5) == 0,
                       .branches = std::max(between(-5, 4), 1),
                       .adapter = std::max(between(-6, 2), kNoAdapter)};
  sequence.prompt[between(0, length - 1)] = between(0, 2);
  if (between(0, 3) == 0) sequence.marks = {{between(0, length - 1), between(0, 1) ? "a" : "b"}};
  const Habits habits{.rest_steps = std::max(between(-12, 2), 0), .is_beam = between(0, 1) == 0};
  simulation.add(sequence, between(1, std::min(capacity - length, 30)), habits);
}

Simulation::Guesses any_guesses() { return {between(0, 9), between(0, 6)}; }

// The simulation audits every plan: its budget, its page tables' contents and its logit rows.
TEST(SchedulerProperties, AnyTrafficIsServedFromTheRightPagesAndLeaksNone) {
  uint64_t preemptions = 0;
  uint64_t cached_tokens = 0;
  int accepted = 0;
  int rejected = 0;
  int copies = 0;
  EXPECT_TRUE(rc::check([&] {
    const SchedulerConfig config = any_config();
    Simulation simulation(config);
    int added = 0;
    for (int actions = between(1, 150); actions > 0; --actions) {
      const int action = between(0, 9);
      if (action < 3) {
        add_any(simulation, added++, longest_sequence(config, config.pages, 80));
      } else if (action == 3) {
        const SequenceId id = between(0, added);
        if (simulation.is_live(id)) simulation.abort(id);
      } else if (action == 4 && between(0, 15) == 0) {
        simulation.reset_prefix_cache();
      } else {
        simulation.step({between(0, 400), between(0, 10), between(1, 4)},
                        action < 7 ? Simulation::Guesser() : any_guesses);
      }
    }
    simulation.finish();
    simulation.reset_prefix_cache();
    RC_ASSERT(simulation.scheduler().pool().held() == 0);
    copies += simulation.copied_pages();
    preemptions += simulation.scheduler().counters().preemptions;
    cached_tokens += simulation.scheduler().counters().cached_tokens;
    accepted += simulation.accepted_guesses();
    rejected += simulation.rejected_guesses();
  }));
  EXPECT_GT(preemptions, 100);
  EXPECT_GT(cached_tokens, 100);
  EXPECT_GT(accepted, 100);
  EXPECT_GT(rejected, 100);
  EXPECT_GT(copies, 100);
}

TEST(SchedulerProperties, SimultaneousRequestsComputeACommonPrefixOnce) {
  EXPECT_TRUE(rc::check([] {
    SchedulerConfig config = any_config();
    config.pages = config.max_idle_pages = 1000;
    config.prefix_caching = true;
    Simulation simulation(config);
    const int common = between(1, 20) * config.page_tokens;
    const int count = between(2, 10);
    for (int id = 0; id < count; ++id) {
      std::vector<TokenId> prompt(common, 7);
      prompt.push_back(100 + id);
      simulation.add({.id = static_cast<SequenceId>(id), .prompt = prompt}, 1);
    }
    simulation.finish();
    RC_ASSERT(simulation.computed_rows() == common + count);
  }));
}

TEST(SchedulerProperties, BranchesComputeTheirPromptOnceWithOrWithoutTheCache) {
  EXPECT_TRUE(rc::check([] {
    SchedulerConfig config = any_config();
    config.pages = 1000;
    Simulation simulation(config);
    const int length = between(1, 50);
    const int branches = between(2, 12);
    const int outputs = between(1, 5);
    simulation.add({.prompt = std::vector<TokenId>(length),
                    .scores_prompt = between(0, 1) == 0,
                    .branches = branches},
                   outputs);
    simulation.finish();
    RC_ASSERT(simulation.computed_rows() == length + branches * (outputs - 1));
  }));
}

TEST(SchedulerProperties, BeamsThatAreSaidToFitAreNeverPreempted) {
  EXPECT_TRUE(rc::check([] {
    SchedulerConfig config = any_config();
    const int length = between(1, 50);
    const int width = between(1, 6);
    const int outputs = between(2, 40);
    config.pages = static_cast<int>(most_pages(config, length + outputs - 1, width, length));
    Simulation simulation(config);
    simulation.add({.prompt = std::vector<TokenId>(length), .branches = width}, outputs,
                   {.is_beam = true});
    simulation.finish();
    RC_ASSERT(simulation.scheduler().counters().preemptions == 0U);
  }));
}

}  // namespace
}  // namespace tokenmill
