#include "models/pooling/pool.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace tokenmill {
namespace {

void take_largest(std::span<const float> rows, std::span<float> out) {
  std::ranges::copy(rows.first(out.size()), out.begin());
  for (; !rows.empty(); rows = rows.subspan(out.size())) {
    for (size_t i = 0; i < out.size(); ++i) out[i] = std::max(out[i], rows[i]);
  }
}

// The first row weighs 1, and each further one `weight_step` more.
void sum(std::span<const float> rows, float weight_step, float divisor, std::span<float> out) {
  std::ranges::fill(out, 0.0f);
  for (float weight = 1; !rows.empty(); rows = rows.subspan(out.size())) {
    for (size_t i = 0; i < out.size(); ++i) out[i] += weight * rows[i];
    weight += weight_step;
  }
  for (float& value : out) value /= divisor;
}

}  // namespace

void pool(PoolingMode mode, std::span<const float> rows, std::span<float> out) {
  const size_t row_count = rows.size() / out.size();
  const auto count = static_cast<float>(row_count);
  switch (mode) {
    case PoolingMode::first:
      std::ranges::copy(rows.first(out.size()), out.begin());
      return;
    case PoolingMode::last:
      std::ranges::copy(rows.last(out.size()), out.begin());
      return;
    case PoolingMode::max:
      return take_largest(rows, out);
    case PoolingMode::mean:
      return sum(rows, 0, count, out);
    case PoolingMode::mean_sqrt_length:
      return sum(rows, 0, std::sqrt(count), out);
    case PoolingMode::weighted_mean:
      return sum(rows, 1, count * (count + 1) / 2, out);
    case PoolingMode::all:
      check(false, "unpooled rows are read directly");
  }
}

}  // namespace tokenmill
