#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "backend/cpu/cpu_backend.h"
#include "backend/reference/reference_backend.h"

namespace tokenmill {

using Values = std::vector<float>;

inline constexpr std::array kWeightFormats = {WeightFormat::f32,   WeightFormat::f16,
                                              WeightFormat::bf16,  WeightFormat::int8,
                                              WeightFormat::mxfp6, WeightFormat::int4};
inline constexpr std::array kActivations = {
    Activation::none,       Activation::silu, Activation::gelu, Activation::gelu_tanh,
    Activation::quick_gelu, Activation::relu, Activation::tanh};

// Back ends round weights alike, so all error comes from rounding the inputs: 2^-9 of each in
// bfloat16, and in int8 1/254 of a block's largest. A gate multiplies two such results.
inline double tolerance_of(WeightFormat format, bool allow_bf16_inputs = true) {
  if (format >= WeightFormat::int8) return 0.03;
  return format == WeightFormat::bf16 && allow_bf16_inputs ? 0.01 : 3e-6;
}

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

inline std::vector<std::string> every_backend() {
  std::vector<std::string> names = supported_isas();
  names.emplace_back(kReference);
  return names;
}

// A back end with its threads: the reference, or a CPU instruction set with NaN in unused memory.
struct BackendRig {
  explicit BackendRig(const std::string& name, int threads = 2, bool allow_bf16_inputs = true)
      : pool(threads),
        backend(name == kReference ? make_reference_backend()
                                   : make_cpu_backend(pool, {name, allow_bf16_inputs, true})) {}

  std::unique_ptr<Activations> rows(const Values& values, int width) const {
    auto result = backend->make_activations(std::ssize(values) / width, width);
    backend->write(values, *result);
    return result;
  }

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
