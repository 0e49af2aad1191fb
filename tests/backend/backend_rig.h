#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "backend/cpu/cpu_backend.h"
#include "backend/reference/reference_backend.h"

namespace tokenmill {

using Values = std::vector<float>;

inline Values random_values(size_t count, int seed, float deviation = 1) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, deviation);
  Values values(count);
  for (float& value : values) value = normal(random);
  return values;
}

inline FloatMatrix matrix_of(const Values& values, int columns) {
  return {FloatType::f32, static_cast<int>(values.size()) / columns, columns,
          reinterpret_cast<const std::byte*>(values.data())};
}

// The largest error of any row, relative to that row's length.
inline double worst_row_error(const Values& got, const Values& wanted, int width) {
  EXPECT_EQ(got.size(), wanted.size());
  double worst = 0;
  for (size_t first = 0; first < wanted.size(); first += width) {
    double error = 0;
    double length = 0;
    for (size_t i = first; i < first + width; ++i) {
      error += std::pow(got.at(i) - wanted[i], 2);
      length += std::pow(wanted[i], 2);
    }
    worst = std::isnan(error) ? INFINITY : std::max(worst, std::sqrt(error / length));
  }
  return worst;
}

inline bool same_bits(std::span<const float> a, std::span<const float> b) {
  return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size_bytes()) == 0;
}

inline constexpr const char* kReference = "reference";

// A back end with its threads: the reference, or a CPU instruction set with NaN in unused memory.
struct BackendRig {
  explicit BackendRig(const std::string& name, int threads = 2, bool allow_bf16_inputs = true)
      : pool(threads),
        backend(name == kReference ? make_reference_backend()
                                   : make_cpu_backend(pool, {name, allow_bf16_inputs, true})) {}

  Values read(Activations& from) const {
    const std::span<float> values = backend->read(from);
    return {values.begin(), values.end()};
  }

  ThreadPool pool;
  std::unique_ptr<Backend> backend;
};

class EveryIsa : public testing::TestWithParam<std::string> {};

inline std::string isa_name(const testing::TestParamInfo<std::string>& info) { return info.param; }

}  // namespace tokenmill
