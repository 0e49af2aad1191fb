#include "backend/sources.h"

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

}  // namespace tokenmill
