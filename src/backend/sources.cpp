#include "backend/sources.h"

#include <algorithm>
#include <iterator>

#include "base/error.h"

namespace tokenmill {

int MatrixSource::stacked_outputs() const {
  int outputs = 0;
  for (const MatrixPart& part : parts) {
    check(part.columns() == parts.front().columns(), "stacked matrices of one width");
    outputs += part.rows();
  }
  check(bias.empty() || std::ssize(bias) == outputs, "one bias for each output");
  check(!gated || outputs % 2 == 0, "a partner for each gate");
  return outputs;
}

WeightFormat update_format(const MatrixSource& base) {
  const auto is_float = [&](const MatrixPart& part) {
    return base.requantize || part.floats() != nullptr;
  };
  const bool is_f32 = base.format == WeightFormat::f32 && std::ranges::all_of(base.parts, is_float);
  return is_f32 ? WeightFormat::f32 : WeightFormat::bf16;
}

}  // namespace tokenmill
