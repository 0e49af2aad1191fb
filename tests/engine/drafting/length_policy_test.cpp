// The policy on simulated machines, whose clock is a formula.

#include "engine/drafting/length_policy.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace tokenmill {
namespace {

constexpr int kLongest = 15;

struct Setting {
  double knee_rows = 10;  // Up to here, rows are nearly free.
  int sequences = 1;
  double acceptance = 0;
  double pass_time = 0;

  double step_time(int rows) const { return std::max(1 + 0.01 * rows, rows / knee_rows); }

  double speed_at(int length) const {
    const double tokens = (1 - std::pow(acceptance, length + 1)) / (1 - acceptance);
    return sequences * tokens / (step_time(sequences * (length + 1)) + length * pass_time);
  }

  double best_speed() const {
    double best = 0;
    for (int length = 0; length <= kLongest; ++length) best = std::max(best, speed_at(length));
    return best;
  }
};

class Machine {
 public:
  // Returns the expected tokens per unit of time. The policy's clock is noisy, now and then
  // interrupted, and slows down as a growing context would make it.
  double run(const Setting& setting, int steps = 1000) {
    double tokens = 0;
    double time = 0;
    for (int step = 0; step < steps; ++step) {
      std::vector<Draft> drafts(setting.sequences);
      for (Draft& draft : drafts) {
        for (int i = 1; i <= kLongest; ++i)
          draft.chances.push_back(std::pow(setting.acceptance, i));
      }
      policy_.choose(drafts);
      int rows = 0;
      int passes = 0;
      for (const Draft& draft : drafts) {
        tokens += 1;
        for (int i = 0; i < draft.length; ++i) tokens += draft.chances[i];
        rows += 1 + draft.length;
        passes = std::max(passes, draft.length);
      }
      time += setting.step_time(rows) + passes * setting.pass_time;
      const double scale = 1 + 2.0 * step / steps;
      policy_.record({setting.sequences, rows, measure(scale * setting.step_time(rows)),
                      measure(passes > 0 ? scale * setting.pass_time : 0)});
    }
    return tokens / time;
  }

 private:
  Drafter::Duration measure(double time) {
    const double noise = 0.95 + 0.001 * static_cast<double>(random_() % 100);
    return Drafter::Duration(time * noise * (random_() % 50 == 0 ? 3 : 1));
  }

  LengthPolicy policy_;
  std::mt19937 random_{1};
};

TEST(LengthPolicy, ComesCloseToTheBestFixedLengthAndNeverCostsMuch) {
  for (const double knee_rows : {2.0, 3.5, 10.0}) {
    for (const int sequences : {1, 3, 16}) {
      for (const double acceptance : {0.1, 0.3, 0.6, 0.95}) {
        for (const double pass_time : {0.0, 0.1, 1.0}) {
          SCOPED_TRACE(testing::Message()
                       << "knee " << knee_rows << ", " << sequences << " sequences, acceptance "
                       << acceptance << ", pass " << pass_time);
          const Setting setting{knee_rows, sequences, acceptance, pass_time};
          const double speed = Machine().run(setting);
          EXPECT_GT(speed / setting.best_speed(), 0.9);
          EXPECT_GT(speed / setting.speed_at(0), 0.95);
        }
      }
    }
  }
}

TEST(LengthPolicy, DraftsAgainOnceItPays) {
  Machine machine;
  machine.run({.knee_rows = 1, .acceptance = 0.7, .pass_time = 1});
  const Setting better{.knee_rows = 10, .acceptance = 0.7, .pass_time = 0.1};
  machine.run(better, 2000);
  EXPECT_GT(machine.run(better) / better.best_speed(), 0.9);
}

TEST(LengthPolicy, GivesRowsToTheLikelierSequence) {
  std::vector<Draft> drafts(2);
  drafts[0].chances = {0.02, 0.01};
  drafts[1].chances = {0.9, 0.8, 0.7};
  LengthPolicy().choose(drafts);
  EXPECT_EQ(drafts[0].length, 0);
  EXPECT_EQ(drafts[1].length, 3);
}

}  // namespace
}  // namespace tokenmill
