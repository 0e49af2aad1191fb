#pragma once

#include <vector>

#include "backend/backend.h"
#include "backend/cpu/matrix_layout.h"
#include "backend/cpu/sections.h"
#include "base/thread_pool.h"

namespace tokenmill::cpu {

// Fills layout.bytes() of zeroed memory. Throws Error for weights that the format cannot hold.
void pack_section(const MatrixSource& source, const MatrixLayout& layout, std::byte* to,
                  ThreadPool& pool);

class PackedSection {
 public:
  // `data` comes from pack_section, and outlives this.
  PackedSection(const Section& section, const MatrixLayout& layout, const std::byte* data);

  const MatrixLayout& layout() const { return layout_; }
  const SectionPlace& place() const { return place_; }

  Panel panel(int index) const {
    return {.format = &layout_.format,
            .scales = data_ + layout_.scales_offset(index),
            .scale_bytes = layout_.scale_bytes,
            .codes = data_ + layout_.codes_offset(index, 0),
            .strand_bytes = layout_.strand_bytes,
            .blocks = layout_.blocks};
  }

  const float* panel_bias(int index) const {
    return bias_.empty() ? nullptr : &bias_[static_cast<size_t>(index) * layout_.slots()];
  }

  RowRule rule() const {
    return {columns_.empty() ? nullptr : columns_.data(),
            multipliers_.empty() ? nullptr : multipliers_.data(), rounding_.scale,
            rounding_.offset};
  }

  void read_row(int output, float* to) const;

 private:
  MatrixLayout layout_;
  SectionPlace place_;
  const std::byte* data_;
  std::vector<float> bias_;
  std::vector<int32_t> columns_;
  std::vector<float> multipliers_;
  StaticRounding rounding_;
};

struct PackedMatrix final : Matrix {
  int inputs() const { return sections.front().layout().inputs; }
  int outputs() const {
    return sections.back().place().first_output + sections.back().layout().outputs;
  }

  // With those of the other ranks.
  int all_outputs() const { return shares ? shares.total() : outputs(); }

  // Decodes the weights of one output, as an embedding lookup does.
  void read_row(int output, float* to) const;

  std::vector<PackedSection> sections;
  WeightFormat update_format = WeightFormat::f32;
  Shares shares;  // These two are the source's.
  bool is_for_first_rank = false;
};

inline const PackedMatrix& packed(const Matrix& handle) {
  return static_cast<const PackedMatrix&>(handle);
}

}  // namespace tokenmill::cpu
