#include "sampling/row_kernels.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

// ThreadSanitizer crashes in the resolvers that choose a clone.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define TOKENMILL_VECTORIZED [[gnu::target_clones("avx512f", "avx2", "default")]]
#else
#define TOKENMILL_VECTORIZED
#endif

namespace tokenmill {
namespace {

constexpr int32_t kMagnitudeBits = 0x7fffffff;
constexpr int32_t kInfinityBits = 0x7f800000;

// Maps a float's bits to an integer that sorts like the float, and back. Compilers vectorize a
// maximum of integers, but not one of floats.
[[gnu::always_inline]] inline int32_t flip_negative(int32_t bits) {
  return bits ^ ((bits >> 31) & kMagnitudeBits);
}

[[gnu::always_inline]] inline float maximum(const float* values, size_t count) {
  int32_t best = std::numeric_limits<int32_t>::min();
  for (size_t i = 0; i < count; ++i) {
    best = std::max(best, flip_negative(std::bit_cast<int32_t>(values[i])));
  }
  return std::bit_cast<float>(flip_negative(best));
}

// exp(x) for x <= 0, within 3e-7 of its value; 0 where that would be subnormal.
[[gnu::always_inline]] inline float exp_of_negative(float x) {
  constexpr float kSmallest = -87;
  constexpr float kRounder = 0x1.8p23F;  // Adding it leaves the nearest integer in the low bits.
  constexpr float kLog2E = 1.44269504F;
  constexpr float kLn2High = 0.693359375F;
  constexpr float kLn2Low = -2.12194440e-4F;

  // x = n ln 2 + r, and exp(r) comes from its Taylor series.
  const float rounded = x * kLog2E + kRounder;
  const float n = rounded - kRounder;
  const float r = (x - n * kLn2High) - n * kLn2Low;
  const float tail = 1.F / 6 + r * (1.F / 24 + r * (1.F / 120 + r * (1.F / 720)));
  const float series = 1 + r * (1 + r * (0.5F + r * tail));
  const uint32_t bits = std::bit_cast<uint32_t>(series) + (std::bit_cast<uint32_t>(rounded) << 23);
  return std::bit_cast<float>(x >= kSmallest ? bits : 0);
}

// Sums in a fixed set of lanes, so the order does not depend on the vector width. Only short runs
// are summed as floats, or the tail of a distribution would vanish beside its head.
template <class Term>
[[gnu::always_inline]] inline double sum_terms(size_t count, const Term& term) {
  constexpr size_t kLanes = 16;
  constexpr size_t kRun = 8;
  std::array<double, kLanes> lanes{};
  size_t i = 0;
  for (; i + kRun * kLanes <= count; i += kRun * kLanes) {
#pragma GCC unroll 1
    for (size_t lane = 0; lane < kLanes; ++lane) {
      float run = 0;
      for (size_t step = 0; step < kRun; ++step) run += term(i + step * kLanes + lane);
      lanes[lane] += run;
    }
  }
  double total = 0;
  for (; i < count; ++i) total += term(i);
  for (const double lane : lanes) total += lane;
  return total;
}

}  // namespace

TOKENMILL_VECTORIZED bool all_finite(std::span<const float> values) {
  int32_t largest = 0;
  for (const float value : values) {
    largest = std::max(largest, std::bit_cast<int32_t>(value) & kMagnitudeBits);
  }
  return largest < kInfinityBits;
}

TOKENMILL_VECTORIZED void rule_out_masked(TokenMask mask, std::span<float> logits) {
  static constexpr auto kBits = [] {
    std::array<uint32_t, kMaskWordBits> bits{};
    for (int i = 0; i < kMaskWordBits; ++i) bits[i] = 1U << i;
    return bits;
  }();
  const size_t whole = logits.size() / kMaskWordBits;
  for (size_t index = 0; index < whole; ++index) {
    const uint32_t word = mask[index];
    float* const values = &logits[index * kMaskWordBits];
#pragma GCC unroll 1
    for (int i = 0; i < kMaskWordBits; ++i) {
      const float value = values[i];
      values[i] = (word & kBits[i]) != 0 ? value : kRuledOut;
    }
  }
  for (size_t token = whole * kMaskWordBits; token < logits.size(); ++token) {
    if (!allows(mask, static_cast<int>(token))) logits[token] = kRuledOut;
  }
}

TOKENMILL_VECTORIZED void find_block_maxima(std::span<const float> values,
                                            std::span<float> maxima) {
  const size_t whole = values.size() / kRowBlock;
  for (size_t block = 0; block < whole; ++block) {
    maxima[block] = maximum(&values[block * kRowBlock], kRowBlock);
  }
  if (const size_t rest = values.size() % kRowBlock; rest > 0) {
    maxima[whole] = maximum(&values[whole * kRowBlock], rest);
  }
}

TOKENMILL_VECTORIZED int count_at_least(std::span<const float> values, float floor) {
  int count = 0;
  for (const float value : values) count += value >= floor ? 1 : 0;
  return count;
}

TOKENMILL_VECTORIZED void exponentiate(std::span<const float> logits, float best, float scale,
                                       std::span<float> weights) {
  for (size_t i = 0; i < logits.size(); ++i) {
    weights[i] = exp_of_negative((logits[i] - best) * scale);
  }
}

TOKENMILL_VECTORIZED double sum(std::span<const float> values) {
  return sum_terms(values.size(), [=](size_t i) { return values[i]; });
}

TOKENMILL_VECTORIZED double sum_at_least(std::span<const float> logits,
                                         std::span<const float> weights, float floor) {
  return sum_terms(logits.size(), [=](size_t i) {
    const float weight = weights[i];
    return logits[i] >= floor ? weight : 0.F;
  });
}

TOKENMILL_VECTORIZED void zero_below(std::span<const float> logits, float floor,
                                     std::span<float> weights) {
  for (size_t i = 0; i < logits.size(); ++i) {
    const float weight = weights[i];
    weights[i] = logits[i] >= floor ? weight : 0.F;
  }
}

}  // namespace tokenmill
