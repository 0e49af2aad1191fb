#pragma once

namespace tokenmill {

// How often guesses have been right, the recent ones counting most.
class HitRate {
 public:
  // About how many guesses one sequence, and all sequences together, remember.
  static constexpr double kOwnMemory = 50;
  static constexpr double kPooledMemory = 400;

  void record(bool hit, double memory) {
    fade(memory);
    hits_ += hit ? 1 : 0;
    guesses_ += 1;
  }

  void fade(double memory) {
    hits_ -= hits_ / memory;
    guesses_ -= guesses_ / memory;
  }

  // `prior` counts as a few guesses.
  double estimate(double prior) const {
    constexpr double kPriorGuesses = 4;
    return (hits_ + kPriorGuesses * prior) / (guesses_ + kPriorGuesses);
  }

 private:
  double hits_ = 0;
  double guesses_ = 0;
};

}  // namespace tokenmill
