#pragma once

#include <algorithm>
#include <chrono>
#include <limits>
#include <vector>

namespace tokenmill::bench {

template <class Work>
double seconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// The best of several runs: the one least disturbed by the rest of the machine.
template <class Work>
double best_seconds(int runs, const Work& work) {
  double best = std::numeric_limits<double>::infinity();
  for (int run = 0; run < runs; ++run) best = std::min(best, seconds_of(work));
  return best;
}

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

struct Share {
  double rate = 0;
  double of_ceiling = 0;
};

// Medians over rounds. Each is set against the mean of the ceilings just before and after it, as a
// shared host drifts within seconds.
template <class Rate, class Ceiling>
Share measure_share(int rounds, const Rate& rate, const Ceiling& ceiling) {
  std::vector<double> rates;
  std::vector<double> shares;
  double before = ceiling();
  for (int round = 0; round < rounds; ++round) {
    rates.push_back(rate());
    const double after = ceiling();
    shares.push_back(2 * rates.back() / (before + after));
    before = after;
  }
  return {median(rates), median(shares)};
}

}  // namespace tokenmill::bench
