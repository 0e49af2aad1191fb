#pragma once

#include <optional>

#include "backend/cpu/kernels/kernels.h"
#include "backend/sources.h"

namespace tokenmill::cpu {

// The scheme in which a part is packed, or none for plain floats and mxfp6.
std::optional<QuantScheme> packed_scheme(const MatrixSource& source, const MatrixPart& part);

// Whether a part's codes are packed as they are.
inline bool keeps_codes(const MatrixSource& source, const MatrixPart& part) {
  return part.quantized() != nullptr && !source.requantize;
}

// How a matrix whose parts are all packed alike is cut into the panels that one instruction set
// reads.
struct MatrixLayout {
  MatrixLayout(const MatrixSource& source, const KernelSet& kernels);

  size_t bytes() const { return panels * panel_bytes; }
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
  size_t scale_bytes;
  size_t panel_bytes;
};

}  // namespace tokenmill::cpu
