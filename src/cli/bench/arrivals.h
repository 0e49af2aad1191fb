#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tokenmill::bench {

// The seconds after the start at which requests arrive. Gaps follow a gamma distribution whose
// shape is `burstiness`, and are stretched so that the mean rate is exactly `rate`. An infinite
// rate gives no gaps, and an infinite burstiness even ones.
std::vector<double> draw_arrivals(size_t requests, double rate, double burstiness, uint64_t seed);

}  // namespace tokenmill::bench
