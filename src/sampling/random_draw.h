#pragma once

#include <cstdint>

namespace tokenmill {

// The counter-th output of the SplitMix64 generator that starts at `state`.
constexpr uint64_t split_mix(uint64_t state, uint64_t counter) {
  uint64_t bits = state + (counter + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

// The number in [0, 1) that picks the token at `position`. No state passes from draw to draw, so
// batching and preemption cannot change one. As in vLLM, choice i acts like seed + i.
constexpr double uniform_draw(uint64_t seed, int choice_index, int position) {
  const uint64_t stream = split_mix(seed + choice_index, 0);
  return static_cast<double>(split_mix(stream, position) >> 11) * 0x1p-53;
}

}  // namespace tokenmill
