#include "engine/drafting/cost_curve.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <span>

namespace tokenmill {
namespace {

constexpr double kSegmentWidth = std::numbers::ln2 / 2;
constexpr double kSteepest = 1.2;
constexpr double kFadeSteps = 2000;
constexpr int kFadeEvery = 16;

// A guess that is too low corrects itself, because it is acted on. So the first one is that of a
// fast CPU, on which rows begin to cost near 12.
double first_slope(int segment) {
  constexpr double kKneeRows = 12;
  const double rows = std::exp((segment + 0.5) * kSegmentWidth);
  return rows * rows / (rows * rows + kKneeRows * kKneeRows);
}

// A slope may be off by about 0.3, and its neighbours then are too.
double first_covariance(int distance) {
  double covariance = 0.3 * 0.3;
  for (int i = 0; i < distance; ++i) covariance *= 0.8;
  return covariance;
}

double dot(std::span<const double> left, std::span<const double> right) {
  return std::inner_product(left.begin(), left.end(), right.begin(), 0.0);
}

}  // namespace

CostCurve::CostCurve() { return_to_first_guess(1); }

double CostCurve::ratio(int rows, int base_rows) const {
  return std::exp(dot(path(rows, base_rows), slopes_));
}

void CostCurve::record(int rows, int base_rows, double measured_ratio) {
  constexpr double kNoise = 0.1;  // Of the logarithm of a measured ratio.
  if (rows == base_rows) return;
  const PerSegment lengths = path(rows, base_rows);
  PerSegment gains{};
  for (int i = 0; i < kSegments; ++i) gains[i] = dot(covariance_[i], lengths);
  const double error = std::log(measured_ratio) - dot(lengths, slopes_);
  // A step that is far off was probably interrupted, and counts for less.
  const double variance = dot(gains, lengths) + std::max(kNoise * kNoise, error * error / 2);
  for (int i = 0; i < kSegments; ++i) {
    slopes_[i] = std::clamp(slopes_[i] + gains[i] * error / variance, 0.0, kSteepest);
    for (int j = 0; j < kSegments; ++j) covariance_[i][j] -= gains[i] * gains[j] / variance;
  }
}

void CostCurve::fade() {
  if (++steps_ % kFadeEvery == 0) return_to_first_guess(kFadeEvery / kFadeSteps);
}

void CostCurve::return_to_first_guess(double share) {
  for (int i = 0; i < kSegments; ++i) {
    slopes_[i] = std::lerp(slopes_[i], first_slope(i), share);
    for (int j = 0; j < kSegments; ++j) {
      covariance_[i][j] = std::lerp(covariance_[i][j], first_covariance(std::abs(i - j)), share);
    }
  }
}

// How far the way from `base_rows` to `rows` leads through each segment; negative if it descends.
CostCurve::PerSegment CostCurve::path(int rows, int base_rows) {
  const double from = std::log(base_rows);
  const double to = std::log(rows);
  PerSegment lengths{};
  for (int i = 0; i < kSegments; ++i) {
    const double start = i * kSegmentWidth;
    const double end = i + 1 < kSegments ? start + kSegmentWidth : HUGE_VAL;
    lengths[i] = std::clamp(to, start, end) - std::clamp(from, start, end);
  }
  return lengths;
}

}  // namespace tokenmill
