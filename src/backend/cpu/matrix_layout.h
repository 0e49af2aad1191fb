#pragma once

#include <optional>
#include <vector>

#include "backend/cpu/kernels/kernels.h"
#include "backend/sources.h"

namespace tokenmill::cpu {

// The scheme in which a part is packed, or none for plain floats and mxfp6.
std::optional<QuantScheme> packed_scheme(const MatrixSource& source, const MatrixPart& part);

// Whether a part's codes are packed as they are.
inline bool keeps_codes(const MatrixSource& source, const MatrixPart& part) {
  return part.quantized() != nullptr && !source.requantize;
}

// The input that each place in a packed row stands for. Empty for the plain order.
inline std::vector<int32_t> packed_columns(const MatrixSource& source, const MatrixPart& part) {
  return keeps_codes(source, part) ? part.quantized()->columns_by_group() : std::vector<int32_t>();
}

// How a matrix whose parts are all packed alike is cut into the panels that one instruction set
// reads.
struct MatrixLayout {
  MatrixLayout(const MatrixSource& source, const KernelSet& kernels);

  // All panels' scales come first, and then one strand of codes after another.
  size_t bytes() const { return panels * scale_bytes + strands * strand_bytes; }
  int slots() const { return 2 * lanes; }
  // A gated panel spends one vector on gates and the other on their partners.
  int outputs_per_panel() const { return gated ? lanes : slots(); }
  int stacked_outputs() const { return gated ? 2 * outputs : outputs; }
  bool has_scheme() const {
    return format.codes == PanelCodes::e4m3 || format.codes > PanelCodes::mxfp6;
  }

  // The stacked source row that fills a slot of a panel, or -1 for padding.
  int source_row(int panel, int slot) const {
    const int per_panel = outputs_per_panel();
    const int output = panel * per_panel + slot % per_panel;
    return output < outputs ? slot / per_panel * outputs + output : -1;
  }

  size_t scales_offset(int panel) const { return panel * scale_bytes; }
  // Of the block's first piece.
  size_t codes_offset(size_t panel, int block) const {
    return scales_offset(panels) + (panel * blocks + block) * piece_bytes;
  }

  bool gated;
  Activation activation;
  bool float_inputs;
  int lanes;
  int byte_center;
  int inputs;
  int outputs;
  int blocks;
  int panels;
  PanelFormat format;
  int code_bits;
  int strands;
  size_t piece_bytes;
  size_t strand_bytes;
  size_t scale_bytes;  // Of one panel.
};

}  // namespace tokenmill::cpu
