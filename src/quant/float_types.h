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

// A row-major matrix in someone else's memory. As a weight, each row makes one output.
struct FloatMatrix {
  FloatType type = FloatType::f32;
  int rows = 0;
  int columns = 0;
  const std::byte* data = nullptr;

  const std::byte* row(int index) const {
    return data + static_cast<size_t>(index) * columns * size_of(type);
  }
};

}  // namespace tokenmill
