#pragma once

#include <cstdint>
#include <limits>
#include <span>

// Vectorized passes over a row of logits. Each gives the same bits on every instruction set.
namespace tokenmill {

// The logit of a token that cannot be chosen.
inline constexpr float kRuledOut = -std::numeric_limits<float>::infinity();

// Rows are summarized in blocks of this many entries. The last block may be short.
inline constexpr int kRowBlock = 128;

// Bit `id % 32` of word `id / 32` says whether that token is allowed.
using TokenMask = std::span<const uint32_t>;
inline constexpr int kMaskWordBits = 32;

inline bool allows(TokenMask mask, int token) {
  return (mask[token / kMaskWordBits] >> token % kMaskWordBits & 1) != 0;
}

bool all_finite(std::span<const float> values);

void rule_out_masked(TokenMask mask, std::span<float> logits);

// One maximum per block. No value may be NaN.
void find_block_maxima(std::span<const float> values, std::span<float> maxima);

int count_at_least(std::span<const float> values, float floor);

// weights[i] = exp((logits[i] - best) * scale), where `best` is the largest logit.
void exponentiate(std::span<const float> logits, float best, float scale, std::span<float> weights);

double sum(std::span<const float> values);

// The sum of the weights whose logit is at least `floor`.
double sum_at_least(std::span<const float> logits, std::span<const float> weights, float floor);

// Zeroes the weights whose logit is below `floor`.
void zero_below(std::span<const float> logits, float floor, std::span<float> weights);

}  // namespace tokenmill
