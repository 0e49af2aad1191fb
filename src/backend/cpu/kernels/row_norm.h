#pragma once

#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/kernels/vector_math.h"

namespace tokenmill::cpu::TOKENMILL_ISA {

// A row, read as its norm leaves it. It goes on with zeros.
class NormalizedRow {
 public:
  TOKENMILL_INLINE NormalizedRow(const float* values, int width, const RowNorm& norm)
      : values_(values), gains_(norm.gains), bias_(norm.bias), width_(width) {
    if (gains_ == nullptr) return;
    if (!norm.centered) {
      factor_ = inverse_rms(values, width, norm.epsilon);
      return;
    }
    mean_ = average([](Floats value) { return value; });
    const float variance =
        average([mean = mean_](Floats value) { return (value - mean) * (value - mean); });
    factor_ = 1 / __builtin_sqrtf(variance + norm.epsilon);
  }

  // So many vectors, from `offset`.
  template <int Count>
  TOKENMILL_INLINE void read(int offset, Floats (&to)[Count]) const {
    if (offset + Count * kLanes <= width_) {
      return read_with(to,
                       [&](const float* row, int i) { return load(row + offset + i * kLanes); });
    }
    read_with(
        to, [&](const float* row, int i) { return load_within(row, offset + i * kLanes, width_); });
  }

  // The values in these columns, and zero for -1.
  template <int Count>
  TOKENMILL_INLINE void gather(const int32_t* columns, Floats (&to)[Count]) const {
    read_with(to, [&](const float* row, int i) {
      Floats values = {};
      TOKENMILL_UNROLL
      for (int lane = 0; lane < kLanes; ++lane)
        values[lane] = row[max(0, columns[i * kLanes + lane])];
      return load<Ints>(columns + i * kLanes) >= 0 ? values : Floats{};
    });
  }

 private:
  template <int Count, class Load>
  TOKENMILL_INLINE void read_with(Floats (&to)[Count], const Load& vector_of) const {
    TOKENMILL_UNROLL
    for (int i = 0; i < Count; ++i) {
      to[i] = vector_of(values_, i);
      if (gains_ == nullptr) continue;
      to[i] = (to[i] - mean_) * factor_ * vector_of(gains_, i);
      if (bias_ != nullptr) to[i] += vector_of(bias_, i);
    }
  }

  template <class Term>
  TOKENMILL_INLINE float average(const Term& term) const {
    Floats sum = {};
    int offset = 0;
    for (; offset + kLanes <= width_; offset += kLanes) sum += term(load(values_ + offset));
    const Floats last = term(load_within(values_, offset, width_));
    sum += lane_indices() < width_ - offset ? last : Floats{};
    return reduce_sum(sum)[0] / width_;
  }

  const float* values_;
  const float* gains_;
  const float* bias_;
  int width_;
  float mean_ = 0;
  float factor_ = 1;
};

}  // namespace tokenmill::cpu::TOKENMILL_ISA
