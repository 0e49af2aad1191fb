#include "quant/int4.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "quant/block_formats.h"

namespace tokenmill {
namespace {

constexpr float kTopCode = 15;
constexpr int kGroupsPerSuperGroup = kInt4Scheme.super_group / kBlockValues;
static_assert(kInt4Scheme.group == kBlockValues);

// The search starts from grids with so many steps between a group's extremes, and with their
// midpoint at such a code. On Gaussian weights these eight do nearly as well as a hundred.
constexpr std::array kStartingSteps = {15.4F, 15.2F, 15.2F, 15.2F, 14.2F, 14.2F, 14.8F, 15.4F};
constexpr std::array kStartingMiddles = {7.5F, 7.9F, 7.3F, 7.7F, 7.1F, 6.9F, 7.5F, 7.1F};
// A number for each start. Loops over these vectorize without reordering a sum.
using Tries = std::array<float, kStartingSteps.size()>;

// value = scale * code + minimum
struct Line {
  float scale = 0;
  float minimum = 0;
};

float nearest_code(float place) {
  constexpr float kShift = 0x1.8p23F;
  return (std::min(kTopCode, std::max(0.0F, place)) + kShift) - kShift;
}

// Rounds the values to each starting grid, and keeps the codes that a line explains best.
Line fit(std::span<const float> values) {
  float low = values[0];
  float high = low;
  float total = 0;
  for (const float value : values) {
    low = std::min(low, value);
    high = std::max(high, value);
    total += value;
  }
  const auto count = static_cast<float>(values.size());
  const float mean = total / count;
  if (!std::isfinite(mean) || !std::isnormal(high - low)) return {0, mean};

  const float middle = (low + high) / 2;
  const float inverse_range = 1 / (high - low);
  Tries sums{};
  Tries squares{};
  Tries products{};
  for (const float value : values) {
    const float place = (value - middle) * inverse_range;
    const float centered = (value - mean) * inverse_range;
#pragma GCC unroll 1
    for (size_t i = 0; i < sums.size(); ++i) {
      const float code = nearest_code(place * kStartingSteps[i] + kStartingMiddles[i]);
      sums[i] += code;
      squares[i] += code * code;
      products[i] += code * centered;
    }
  }
  Line best{0, mean};
  float most_explained = 0;
  for (size_t i = 0; i < sums.size(); ++i) {
    const float slope = products[i] / (squares[i] - sums[i] * sums[i] / count);
    if (slope * products[i] > most_explained) {
      most_explained = slope * products[i];
      best.scale = slope * (high - low);
      best.minimum = mean - best.scale * sums[i] / count;
    }
  }
  return best;
}

// The least float16 of which 127 reach `largest`.
float unit_for(float largest) {
  uint16_t bits = float_to_f16(largest / 127);
  if (f16_to_float(bits) < largest / 127) ++bits;
  return f16_to_float(bits);
}

int8_t in_units(float value, float unit) {
  if (unit == 0 || !std::isfinite(unit)) return 0;
  return static_cast<int8_t>(std::clamp(std::nearbyint(value / unit), -127.0F, 127.0F));
}

void encode_super_group(std::span<const float> values, size_t index, QuantizedRow& to) {
  const size_t groups = kInt4Scheme.groups(static_cast<int>(values.size()));
  const auto group_at = [&](size_t group) {
    const size_t first = group * kBlockValues;
    return values.subspan(first, std::min<size_t>(kBlockValues, values.size() - first));
  };
  std::array<Line, kGroupsPerSuperGroup> lines;
  Line largest;
  for (size_t i = 0; i < groups; ++i) {
    lines[i] = fit(group_at(i));
    largest.scale = std::max(largest.scale, lines[i].scale);
    largest.minimum = std::isnan(lines[i].minimum)
                          ? std::numeric_limits<float>::infinity()
                          : std::max(largest.minimum, std::abs(lines[i].minimum));
  }
  const Line unit = {unit_for(largest.scale), unit_for(largest.minimum)};
  to.scales[index] = unit.scale;
  to.minimums[index] = unit.minimum;
  for (size_t i = 0; i < groups; ++i) {
    const size_t group = index * kGroupsPerSuperGroup + i;
    to.sub_scales[group] = in_units(lines[i].scale, unit.scale);
    const float scale = unit.scale * to.sub_scales[group];
    // The middle code stays where it was, whichever way the scale was rounded.
    to.sub_minimums[group] =
        in_units(lines[i].minimum + (lines[i].scale - scale) * kTopCode / 2, unit.minimum);
    const float minimum = unit.minimum * to.sub_minimums[group];
    const float inverse = scale != 0 ? 1 / scale : 0;
    uint8_t* codes = &to.codes[group * kBlockValues];
    for (const float value : group_at(i)) {
      *codes++ = static_cast<uint8_t>(nearest_code((value - minimum) * inverse));
    }
  }
}

}  // namespace

void encode_int4(std::span<const float> values, QuantizedRow& to) {
  constexpr size_t kLength = kInt4Scheme.super_group;
  for (size_t first = 0; first < values.size(); first += kLength) {
    encode_super_group(values.subspan(first, std::min(kLength, values.size() - first)),
                       first / kLength, to);
  }
}

}  // namespace tokenmill
