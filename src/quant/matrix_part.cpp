#include "quant/matrix_part.h"

#include <utility>

namespace tokenmill {

MatrixPart::MatrixPart(QuantizedMatrix matrix)
    : quantized_(std::make_shared<const QuantizedMatrix>(std::move(matrix))) {
  quantized_->validate();
}

const InputRule& MatrixPart::input_rule() const {
  static const InputRule none;
  return quantized_ ? quantized_->inputs : none;
}

size_t MatrixPart::bytes() const {
  const size_t weights = static_cast<size_t>(rows()) * columns();
  if (!quantized_) return weights * size_of(floats_.type);
  return static_cast<size_t>(weights * quantized_->scheme.bits_per_weight(columns()) / 8);
}

MatrixPart MatrixPart::slice(int first_row, int count) const {
  if (quantized_) return quantized_->slice(first_row, count);
  return {floats_.slice(first_row, count), owner_};
}

void MatrixPart::decode(int row, std::span<float> to) const {
  if (quantized_) return quantized_->decode(row, to);
  floats_.decode(row, 0, to);
}

}  // namespace tokenmill
