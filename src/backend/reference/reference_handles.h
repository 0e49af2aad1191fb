#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "base/error.h"

// The reference back end keeps everything as plain floats, whatever the format.
namespace tokenmill::reference {

// Reading memory that was never written shows up in the results.
inline constexpr float kUnwritten = std::numeric_limits<float>::quiet_NaN();

class Rows final : public Activations {
 public:
  Rows(int capacity, int width)
      : capacity_(capacity),
        width_(width),
        values_(static_cast<size_t>(capacity) * width, kUnwritten) {}

  int count() const { return count_; }
  int width() const { return width_; }
  size_t bytes() const { return values_.size() * sizeof(float); }

  void set_count(int count) {
    check(count <= capacity_, "the rows fit their buffer");
    count_ = count;
  }

  std::span<float> all() { return std::span(values_).first(static_cast<size_t>(count_) * width_); }
  std::span<float> operator[](int row) { return std::span(values_).subspan(start(row), width_); }
  std::span<const float> operator[](int row) const {
    return std::span(values_).subspan(start(row), width_);
  }

 private:
  size_t start(int row) const {
    check(row >= 0 && row < count_, "the row exists");
    return static_cast<size_t>(row) * width_;
  }

  int capacity_;
  int width_;
  int count_ = 0;
  std::vector<float> values_;
};

struct Floats final : Vector {
  std::vector<float> values;
};

inline const Rows& rows_of(const Activations& handle) { return dynamic_cast<const Rows&>(handle); }
inline Rows& rows_of(Activations& handle) { return dynamic_cast<Rows&>(handle); }
inline std::span<const float> values_of(const Vector& handle) {
  return dynamic_cast<const Floats&>(handle).values;
}

inline double dot(std::span<const float> left, std::span<const float> right) {
  check(left.size() == right.size(), "the operands have one width");
  double sum = 0;
  for (size_t i = 0; i < left.size(); ++i) sum += static_cast<double>(left[i]) * right[i];
  return sum;
}

inline void normalize(std::span<const float> from, const Norm& norm, std::span<float> to) {
  std::ranges::copy(from, to.begin());
  if (norm.gains == nullptr) return;
  const std::span<const float> gains = values_of(*norm.gains);
  check(gains.size() == from.size(), "a norm has one gain per channel");
  const double mean = norm.centered ? std::accumulate(to.begin(), to.end(), 0.0) / to.size() : 0;
  double squares = 0;
  for (const float value : to) squares += (value - mean) * (value - mean);
  const double scale = 1 / std::sqrt(squares / to.size() + norm.epsilon);
  for (size_t i = 0; i < to.size(); ++i) {
    const double bias = norm.bias != nullptr ? values_of(*norm.bias)[i] : 0;
    to[i] = (to[i] - mean) * scale * gains[i] + bias;
  }
}

template <class T>
void grow(std::vector<T>& buffer, size_t size) {
  if (buffer.size() < size) buffer.resize(size);
}

}  // namespace tokenmill::reference
