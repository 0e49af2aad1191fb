#include "backend/cpu/sections.h"

#include <fmt/format.h>

#include <algorithm>

#include "backend/cpu/matrix_layout.h"

namespace tokenmill::cpu {
namespace {

bool are_alike(const MatrixSource& source, const MatrixPart& a, const MatrixPart& b) {
  return packed_scheme(source, a) == packed_scheme(source, b) && a.input_rule() == b.input_rule() &&
         packed_columns(source, a) == packed_columns(source, b);
}

}  // namespace

std::vector<Section> sections_of(const MatrixSource& source) {
  const int outputs = source.stacked_outputs() / (source.gated ? 2 : 1);
  const auto like_first = [&](const MatrixPart& part) {
    return are_alike(source, source.parts.front(), part);
  };
  if (std::ranges::all_of(source.parts, like_first)) return {{source}};

  std::vector<Section> sections;
  int row = 0;
  const auto add = [&](const MatrixPart& part) {
    if (row % outputs == 0 || !are_alike(source, sections.back().source.parts.back(), part)) {
      const bool meets_gates = row >= outputs;
      sections.push_back({{.format = source.format,
                           .name = fmt::format("{}, from row {}", source.name, row),
                           .activation = meets_gates ? Activation::none : source.activation,
                           .float_inputs = source.float_inputs,
                           .requantize = source.requantize},
                          {row, row % outputs, meets_gates}});
    }
    MatrixSource& own = sections.back().source;
    own.parts.push_back(part);
    if (!source.bias.empty()) {
      own.bias.insert(own.bias.end(), &source.bias[row], &source.bias[row] + part.rows());
    }
    row += part.rows();
  };
  for (const MatrixPart& part : source.parts) {
    const int before_partners = std::clamp(outputs - row, 0, part.rows());
    if (before_partners > 0) add(part.slice(0, before_partners));
    if (before_partners < part.rows()) {
      add(part.slice(before_partners, part.rows() - before_partners));
    }
  }
  return sections;
}

}  // namespace tokenmill::cpu
