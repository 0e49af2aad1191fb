#pragma once

#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/kernels/vector_math.h"

namespace tokenmill::cpu::TOKENMILL_ISA {

// A row, read a vector at a time as its norm leaves it. It goes on with zeros.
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

  TOKENMILL_INLINE Floats at(int offset) const {
    const Floats value = load_within(values_, offset, width_);
    if (gains_ == nullptr) return value;
    const Floats scaled = (value - mean_) * factor_ * load_within(gains_, offset, width_);
    return bias_ == nullptr ? scaled : scaled + load_within(bias_, offset, width_);
  }

 private:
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
