#pragma once

#include <vector>

#include "backend/backend.h"
#include "backend/cpu/kernels/kernels.h"
#include "base/thread_pool.h"

namespace tokenmill::cpu {

// How a matrix is cut into the panels that one instruction set reads.
struct MatrixLayout {
  MatrixLayout(const MatrixSource& source, const KernelSet& kernels);

  size_t bytes() const { return panels * panel_bytes; }
  // A gated panel spends one vector on gates and the other on their partners.
  int outputs_per_panel() const { return gated ? lanes : 2 * lanes; }

  // The stacked source row that fills a slot of a panel, or -1 for padding.
  int source_row(int panel, int slot) const {
    const int per_panel = outputs_per_panel();
    const int output = panel * per_panel + slot % per_panel;
    return output < outputs ? slot / per_panel * outputs + output : -1;
  }

  WeightFormat format;
  bool gated;
  Activation activation;
  bool float_inputs;
  int lanes;
  int int8_offset;
  int inputs;
  int outputs;
  int blocks;
  int panels;
  size_t scale_bytes;
  size_t panel_bytes;
};

// Fills layout.bytes() of zeroed memory. Throws Error for weights that the format cannot hold.
void pack_matrix(const MatrixSource& source, const MatrixLayout& layout, std::byte* to,
                 ThreadPool& pool);

class PackedMatrix final : public Matrix {
 public:
  // `data` comes from pack_matrix, and outlives this.
  PackedMatrix(const MatrixLayout& layout, const std::byte* data, const std::vector<float>& bias);

  const MatrixLayout& layout() const { return layout_; }

  Panel panel(int index) const {
    const std::byte* start = data_ + index * layout_.panel_bytes;
    return {start, start + layout_.scale_bytes, layout_.panel_bytes, layout_.blocks};
  }

  const float* panel_bias(int index) const {
    return bias_.empty() ? nullptr : &bias_[static_cast<size_t>(index) * 2 * layout_.lanes];
  }

  // Decodes the weights of one output, as an embedding lookup does.
  void read_row(int output, float* to) const;

 private:
  MatrixLayout layout_;
  const std::byte* data_;
  std::vector<float> bias_;
};

inline const PackedMatrix& packed(const Matrix& handle) {
  return static_cast<const PackedMatrix&>(handle);
}

}  // namespace tokenmill::cpu
