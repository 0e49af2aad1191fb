#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace tokenmill {

enum class FloatType { f32, f16, bf16 };

constexpr size_t size_of(FloatType type) { return type == FloatType::f32 ? 4 : 2; }

// Narrowing rounds to nearest, ties to even.
uint16_t float_to_f16(float value);
uint16_t float_to_bf16(float value);
float f16_to_float(uint16_t bits);
float bf16_to_float(uint16_t bits);

// The byte side of these two needs no alignment.
void decode_floats(FloatType type, const std::byte* from, std::span<float> to);
void encode_floats(FloatType type, std::span<const float> from, std::byte* to);

// A matrix in someone else's memory. As a weight, each row makes one output.
struct FloatMatrix {
  FloatType type = FloatType::f32;
  int rows = 0;
  int columns = 0;
  const std::byte* data = nullptr;
  bool column_major = false;
  size_t stride = 0;  // Bytes between rows, or if column-major between columns. 0 leaves no gap.

  // Where a row starts. Only in a row-major matrix do its values follow each other.
  const std::byte* row(int index) const {
    return data + index * (column_major ? size_of(type) : line_bytes());
  }

  size_t line_bytes() const {
    return stride != 0 ? stride : size_of(type) * (column_major ? rows : columns);
  }

  FloatMatrix transposed() const { return {type, columns, rows, data, !column_major, stride}; }
  FloatMatrix slice(int first_row, int count) const {
    return {type, count, columns, row(first_row), column_major, line_bytes()};
  }

  // Fills `to` from one row, starting at a column.
  void decode(int row_index, int first_column, std::span<float> to) const;
};

}  // namespace tokenmill
