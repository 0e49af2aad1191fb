#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "base/error.h"
#include "base/memory_region.h"

namespace tokenmill::cpu {

struct HostVector final : Vector {
  explicit HostVector(std::span<const float> from) : values(from.begin(), from.end()) {}

  std::vector<float> values;
};

// Null for null.
inline const float* values_of(const Vector* vector, int width) {
  if (vector == nullptr) return nullptr;
  const std::vector<float>& values = static_cast<const HostVector*>(vector)->values;
  check(std::ssize(values) == width, "a norm as wide as its rows");
  return values.data();
}

inline const float* gains_of(const Norm& norm, int width) { return values_of(norm.gains, width); }

inline void fill_with_nan(const MemoryRegion& memory) {
  std::fill_n(memory.data(), memory.size(), std::byte{0xFF});
}

class HostActivations final : public Activations {
 public:
  HostActivations(int max_rows, int width, bool poisons = false)
      : max_rows_(max_rows),
        width_(width),
        poisons_(poisons),
        memory_(sizeof(float) * max_rows * width) {}

  int rows() const { return rows_; }
  int width() const { return width_; }
  const MemoryRegion& memory() const { return memory_; }

  // For tests: if it was made to, fills the buffer with NaN.
  void poison() const {
    if (poisons_) fill_with_nan(memory_);
  }

  void set_shape(int rows, int width) {
    check(rows <= max_rows_ && width == width_, "activations that fit their buffer");
    rows_ = rows;
  }

  float* row(int index) const {
    return reinterpret_cast<float*>(memory_.data()) + static_cast<size_t>(index) * width_;
  }

 private:
  int max_rows_;
  int width_;
  bool poisons_;
  int rows_ = 0;
  MemoryRegion memory_;
};

inline const HostActivations& host(const Activations& handle) {
  return static_cast<const HostActivations&>(handle);
}
inline HostActivations& host(Activations& handle) { return static_cast<HostActivations&>(handle); }

// For an operation that replaces every row of `out`.
inline HostActivations& start_writing(Activations& out) {
  host(out).poison();
  return host(out);
}

}  // namespace tokenmill::cpu
