#pragma once

#include <array>

namespace tokenmill {

// How the time of a step grows with its rows: hardly at all while memory is the bound, and then in
// proportion. It is learned from pairs of consecutive steps, so that whatever the two have in
// common, such as the length of the context or a busy machine, cancels out.
//
// A Kalman filter does the learning: it believes the first steps of a size at once, averages the
// later ones, and carries what it has seen over to the sizes nearby.
class CostCurve {
 public:
  CostCurve();

  // The time of a step of `rows`, as a multiple of the time of one of `base_rows`.
  double ratio(int rows, int base_rows) const;
  void record(int rows, int base_rows, double measured_ratio);
  // Drifts back to the first, hopeful guess, so that sizes once found slow are tried again.
  void fade();

 private:
  static constexpr int kSegments = 18;
  using PerSegment = std::array<double, kSegments>;

  static PerSegment path(int rows, int base_rows);
  void return_to_first_guess(double share);

  PerSegment slopes_{};  // Of log time against log rows, for each half of an octave.
  std::array<PerSegment, kSegments> covariance_{};
  unsigned steps_ = 0;
};

}  // namespace tokenmill
