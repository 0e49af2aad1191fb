#include "backend/cpu/packed_matrix.h"

#include <algorithm>
#include <cmath>
#include <exception>
#include <mutex>

#include "backend/cpu/panel_rows.h"
#include "base/error.h"
#include "quant/int4.h"

namespace tokenmill::cpu {
namespace {

void encode_int8_row(std::span<const float> values, QuantizedRow& to) {
  for (size_t first = 0; first < values.size(); first += kBlockValues) {
    const size_t count = std::min<size_t>(kBlockValues, values.size() - first);
    BlockValues padded{};
    std::copy_n(&values[first], count, padded.begin());
    const Int8Block block = encode_int8(padded);
    to.scales[first / kBlockValues] = f16_to_float(block.scale);
    uint8_t* const codes = &to.codes[first];
    for (size_t i = 0; i < count; ++i) codes[i] = block.codes[i] + 128;
  }
}

// Packs rows on one thread.
class RowPacker {
 public:
  RowPacker(const MatrixSource& source, const MatrixLayout& layout,
            std::span<const int32_t> columns)
      : source_(source),
        layout_(layout),
        columns_(columns),
        values_(layout.inputs),
        codes_(layout.format.scheme, layout.inputs) {}

  void pack(int row, PanelSlot slot, std::byte* matrix) {
    const MatrixPart* part = source_.parts.data();
    for (; row >= part->rows(); ++part) row -= part->rows();
    if (keeps_codes(source_, *part)) {
      part->quantized()->read(row, codes_);
      return write_codes(layout_, codes_, columns_, slot, matrix);
    }
    part->decode(row, values_);
    if (!(layout_.has_scheme() ? quantize(slot, matrix)
                               : write_floats(layout_, values_, slot, matrix))) {
      throw Error("cannot quantize {}: it holds NaN, infinite or huge weights", source_.name);
    }
  }

 private:
  bool quantize(PanelSlot slot, std::byte* matrix) {
    (source_.format == WeightFormat::int4 ? encode_int4 : encode_int8_row)(values_, codes_);
    write_codes(layout_, codes_, {}, slot, matrix);
    return codes_.has_finite_scales();
  }

  const MatrixSource& source_;
  const MatrixLayout& layout_;
  std::span<const int32_t> columns_;
  std::vector<float> values_;
  QuantizedRow codes_;
};

}  // namespace

void pack_section(const MatrixSource& source, const MatrixLayout& layout, std::byte* to,
                  ThreadPool& pool) {
  const std::vector<int32_t> columns = packed_columns(source, source.parts.front());
  std::mutex mutex;
  std::exception_ptr failure;
  pool.parallel_for(layout.panels, [&](int panel, int) {
    try {
      RowPacker packer(source, layout, columns);
      for (int slot = 0; slot < layout.slots(); ++slot) {
        const int row = layout.source_row(panel, slot);
        if (row >= 0) packer.pack(row, {panel, slot}, to);
      }
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (!failure) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

PackedSection::PackedSection(const Section& section, const MatrixLayout& layout,
                             const std::byte* data)
    : layout_(layout),
      place_(section.place),
      data_(data),
      columns_(packed_columns(section.source, section.source.parts.front())) {
  const InputRule& rule = section.source.parts.front().input_rule();
  rounding_ = rule.rounding.value_or(StaticRounding{.scale = 0});
  const size_t padded = static_cast<size_t>(layout.blocks) * kBlockValues;
  for (size_t i = 0; i < rule.multipliers.size(); ++i) {
    multipliers_.push_back(rule.multipliers[columns_.empty() ? i : columns_[i]]);
  }
  if (!multipliers_.empty()) multipliers_.resize(padded);
  if (!columns_.empty()) columns_.resize(padded, -1);

  const std::vector<float>& bias = section.source.bias;
  if (bias.empty()) return;
  for (int panel = 0; panel < layout.panels; ++panel) {
    for (int slot = 0; slot < layout.slots(); ++slot) {
      const int row = layout.source_row(panel, slot);
      bias_.push_back(row >= 0 ? bias[row] : 0);
    }
  }
}

void PackedSection::read_row(int output, float* to) const {
  const int slots = layout_.slots();
  read_weights(layout_, data_, {output / slots, output % slots}, columns_, to);
}

void PackedMatrix::read_row(int output, float* to) const {
  const PackedSection* section = &sections.back();
  while (section->place().first_output > output) --section;
  section->read_row(output - section->place().first_output, to);
}

}  // namespace tokenmill::cpu
