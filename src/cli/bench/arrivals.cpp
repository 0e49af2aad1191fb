#include "cli/bench/arrivals.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

namespace tokenmill::bench {

std::vector<double> draw_arrivals(size_t requests, double rate, double burstiness, uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto draw_gap = [&] {
    if (std::isinf(burstiness)) return 1.0;
    // With a tiny shape, every draw may round to 0.
    return std::max(std::gamma_distribution(burstiness)(random),
                    std::numeric_limits<double>::min());
  };
  std::vector<double> times(requests);
  double total = 0;
  for (double& time : times) time = total += draw_gap();
  for (double& time : times) time = time / total * (requests / rate);
  return times;
}

}  // namespace tokenmill::bench
