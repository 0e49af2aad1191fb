#include "checkpoint/dummy_weights.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>

#include "base/error.h"

namespace tokenmill {
namespace {

constexpr uint64_t kLongestAxis = 1 << 24;
constexpr uint64_t kStarts = 1 << 17;
// Values are uniform within this, which gives the spread of 0.02 that training starts from.
constexpr float kBound = 0.035F;

void check_axis(std::string_view name, uint64_t size) {
  if (size <= kLongestAxis) return;
  throw Error("config.json gives tensor {} an axis of {}, more than the {} that we can make up",
              name, size, kLongestAxis);
}

std::vector<float> random_values(uint64_t seed, size_t count, float mean) {
  std::mt19937_64 generator(seed);
  std::vector<float> values(count);
  for (float& value : values) {
    value = mean + static_cast<float>(static_cast<int32_t>(generator())) * (kBound / 0x1p31F);
  }
  return values;
}

}  // namespace

FloatMatrix DummyWeights::matrix(std::string_view name, uint64_t rows, uint64_t columns) {
  check_axis(name, rows);
  check_axis(name, columns);
  const size_t value_bytes = size_of(type_);
  const uint64_t needed = kStarts + rows + columns;
  if (lists_.empty() || lists_.back().size() < needed * value_bytes) {
    const std::vector<float> values = random_values(seed_, std::bit_ceil(needed), 0);
    encode_floats(type_, values, lists_.emplace_back(values.size() * value_bytes).data());
  }
  return {.type = type_,
          .rows = static_cast<int>(rows),
          .columns = static_cast<int>(columns),
          .data = lists_.back().data() + seed_of(name) % kStarts * value_bytes,
          .stride = value_bytes};
}

QuantizedMatrix DummyWeights::quantized(std::string_view name, const QuantScheme& scheme, int rows,
                                        int columns) const {
  check_axis(name, rows);
  check_axis(name, columns);
  // Without its fourth bit, no 8-bit float is NaN, and they end at 240.
  const bool is_fp8 = scheme.codes == CodeType::e4m3;
  const uint8_t mask = is_fp8 ? 0xF7 : (1 << scheme.bits) - 1;
  const float scale = std::ldexp(1.0F, std::ilogb(kBound) - scheme.bits + 1);
  const auto read_row = [=, seed = seed_of(name)](int row, QuantizedRow& to) {
    std::minstd_rand generator(seed + row);
    for (uint8_t& code : to.codes) code = (generator() >> 8) & mask;
    std::ranges::fill(to.scales, scale);
    std::ranges::fill(to.zero_points, 1 << (scheme.bits - 1));
    std::ranges::fill(to.sub_scales, 1);
  };
  return {scheme, rows, columns, std::string(name), read_row};
}

std::vector<float> DummyWeights::vector(std::string_view name, uint64_t size) const {
  check_axis(name, size);
  // A vector of weights holds a norm's gains.
  return random_values(seed_of(name), size, name.ends_with(".weight") ? 1 : 0);
}

uint64_t DummyWeights::seed_of(std::string_view name) const {
  return seed_ + std::hash<std::string_view>()(name);
}

}  // namespace tokenmill
