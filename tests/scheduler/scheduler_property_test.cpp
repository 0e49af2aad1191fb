#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "scheduler/simulation.h"

namespace tokenmill {
namespace {

int between(int low, int high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

SchedulerConfig any_config() {
  const int max_sequences = between(1, 8);
  return {.pages = between(2, 24),
          .page_tokens = between(1, 4),
          .max_idle_pages = between(0, 30),
          .max_sequences = max_sequences,
          .max_step_rows = max_sequences + between(0, 20),
          .prefix_caching = between(0, 4) > 0,
          .by_priority = between(0, 1) == 1};
}

// Prompts differ in one place at most, so they share prefixes of every length.
void add_any(Simulation& simulation, SequenceId id, int capacity) {
  std::vector<TokenId> prompt(between(1, capacity - 1));
  prompt[between(0, static_cast<int>(prompt.size()) - 1)] = between(0, 2);
  const int room = capacity - static_cast<int>(prompt.size());
  simulation.add({.id = id,
                  .prompt = prompt,
                  .priority = between(-1, 1),
                  .cache_salt = between(0, 5) == 0 ? "salt" : "",
                  .scores_prompt = between(0, 5) == 0},
                 between(1, room));
}

Simulation::Guesses any_guesses() { return {between(0, 9), between(0, 6)}; }

// The simulation audits every plan: its budget, its page tables' contents and its logit rows.
TEST(SchedulerProperties, AnyTrafficIsServedFromTheRightPagesAndLeaksNone) {
  uint64_t preemptions = 0;
  uint64_t cached_tokens = 0;
  int accepted = 0;
  int rejected = 0;
  EXPECT_TRUE(rc::check([&] {
    const SchedulerConfig config = any_config();
    Simulation simulation(config);
    int added = 0;
    for (int actions = between(1, 150); actions > 0; --actions) {
      const int action = between(0, 9);
      if (action < 3) {
        add_any(simulation, added++, config.pages * config.page_tokens);
      } else if (action == 3) {
        const SequenceId id = between(0, added);
        if (simulation.is_live(id)) simulation.abort(id);
      } else {
        simulation.step({between(0, 400), between(0, 10), between(1, 4)},
                        action < 7 ? Simulation::Guesser() : any_guesses);
      }
    }
    simulation.finish();
    RC_ASSERT(simulation.scheduler().held_pages() == 0);
    preemptions += simulation.scheduler().counters().preemptions;
    cached_tokens += simulation.scheduler().counters().cached_tokens;
    accepted += simulation.accepted_guesses();
    rejected += simulation.rejected_guesses();
  }));
  EXPECT_GT(preemptions, 100);
  EXPECT_GT(cached_tokens, 100);
  EXPECT_GT(accepted, 100);
  EXPECT_GT(rejected, 100);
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

}  // namespace
}  // namespace tokenmill
