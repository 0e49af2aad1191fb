#pragma once

#include <algorithm>

#include "backend/cpu/packed_matrix.h"
#include "base/error.h"
#include "base/rounding.h"

namespace tokenmill::cpu {

struct OutputRows {
  float* values;
  size_t stride;
  Write write;
};

// `count` of the rows, from `first`.
inline InputRows slice(InputRows rows, int first, int count) {
  if (rows.indices != nullptr) {
    rows.indices += first;
  } else {
    rows.values += first * rows.stride;
  }
  rows.count = std::min(count, rows.count - first);
  return rows;
}

// Where a section of a matrix writes.
inline OutputRows output_of(const PackedMatrix& matrix, const PackedSection& section,
                            OutputRows out) {
  if (matrix.sections.back().place().meets_gates) {
    check(!out.write.adds, "room in the output for gates that are packed apart");
    if (!section.place().meets_gates) out.write = Write::replace;
  }
  out.values += section.place().first_output;
  return out;
}

// Some rows times a section of a matrix. The rows are prepared by tiles, and then multiplied by
// panels.
class Product {
 public:
  Product(const LinearKernel& kernel, const PackedSection& section, const InputRows& in,
          const OutputRows& out)
      : kernel_(kernel),
        section_(&section),
        in_(in),
        out_(out),
        row_bytes_(static_cast<size_t>(section.layout().blocks) * kernel.input_block_bytes) {
    if (is_lone_tile()) kernel_.tile_rows = in.count;
  }

  int rows() const { return in_.count; }
  int tile_rows() const { return kernel_.tile_rows; }
  int tiles() const { return divide_up(in_.count, kernel_.tile_rows); }
  int panels() const { return section_->layout().panels; }
  size_t row_bytes() const { return row_bytes_; }  // Once prepared.

  void prepare(int tile, std::byte* inputs) const {
    const int first = tile * kernel_.tile_rows;
    const RowRule rule = section_->rule();
    const bool has_rule =
        rule.columns != nullptr || rule.multipliers != nullptr || rule.static_scale != 0;
    kernel_.prepare(slice(in_, first, kernel_.tile_rows), has_rule ? &rule : nullptr,
                    inputs + first * row_bytes_);
  }

  void prepare_all(std::byte* inputs) const {
    for (int tile = 0; tile < tiles(); ++tile) prepare(tile, inputs);
  }

  // `first_row` starts a tile, and `updates` count from there.
  void multiply(int panel, int first_row, int rows, const std::byte* inputs, std::byte* unpacked,
                const PanelUpdates& updates = {}) const {
    const MatrixLayout& layout = section_->layout();
    const int first_output = panel * layout.outputs_per_panel();
    kernel_.multiply(
        {.panel = section_->panel(panel),
         .inputs = inputs + first_row * row_bytes_,
         .rows = rows,
         .lone_tile = is_lone_tile(),
         .strand_lead = kernel_.strand_lead,
         .bias = section_->panel_bias(panel),
         .updates = updates,
         .activation = layout.activation,
         .gated = layout.gated,
         .meets_gates = section_->place().meets_gates,
         .write = out_.write,
         .out = out_.values + first_row * out_.stride + first_output,
         .out_stride = out_.stride,
         .outputs = std::min(layout.outputs_per_panel(), layout.outputs - first_output),
         .unpacked = unpacked});
  }

 private:
  bool is_lone_tile() const { return in_.count <= kernel_.lone_tile_rows; }

  LinearKernel kernel_;
  const PackedSection* section_;
  InputRows in_;
  OutputRows out_;
  size_t row_bytes_;
};

}  // namespace tokenmill::cpu
