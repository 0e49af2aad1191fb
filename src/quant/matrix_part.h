#pragma once

#include <memory>
#include <span>
#include <utility>

#include "quant/float_types.h"
#include "quant/quantized_matrix.h"

namespace tokenmill {

// A matrix as a checkpoint stores it: in floats or quantized. Cheap to copy.
class MatrixPart {
 public:
  MatrixPart() = default;
  // NOLINTBEGIN(google-explicit-constructor): either kind of matrix is a part.
  MatrixPart(const FloatMatrix& matrix, std::shared_ptr<const void> owner = {})
      : floats_(matrix), owner_(std::move(owner)) {}
  // Throws Error unless the matrix is valid.
  MatrixPart(QuantizedMatrix matrix);
  // NOLINTEND(google-explicit-constructor)

  int rows() const { return quantized_ ? quantized_->rows : floats_.rows; }
  int columns() const { return quantized_ ? quantized_->columns : floats_.columns; }

  // One of these two is null.
  const FloatMatrix* floats() const { return quantized_ ? nullptr : &floats_; }
  const QuantizedMatrix* quantized() const { return quantized_.get(); }

  const InputRule& input_rule() const;
  // About what it takes in its file, and in memory unless it changes format.
  size_t bytes() const;

  MatrixPart slice(int first_row, int count) const;
  // The weights of one whole row, without the input rule.
  void decode(int row, std::span<float> to) const;

 private:
  FloatMatrix floats_;
  std::shared_ptr<const void> owner_;  // Of the floats, if they are not in a file.
  std::shared_ptr<const QuantizedMatrix> quantized_;
};

}  // namespace tokenmill
