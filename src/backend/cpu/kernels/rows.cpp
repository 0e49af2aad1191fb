// What happens to finished sums: bias, updates, activation, and the write to a row.

#include "backend/cpu/kernels/entry_points.h"
#include "backend/cpu/kernels/row_norm.h"

namespace tokenmill::cpu::TOKENMILL_ISA {
namespace {

TOKENMILL_INLINE Floats one_plus_exp2(Floats x) { return exp2(min(splat(128.0F), x)) + 1; }

TOKENMILL_INLINE Floats hyperbolic_tangent(Floats x) {
  return 1 - 2 / one_plus_exp2(x * (2 * kLog2E));
}

// gelu(x) = max(x, 0) - |x| * Phi(-|x|), and log2 of that tail is close to a polynomial. The
// error is under 2e-7, and beyond 6 the tail is less than that.
TOKENMILL_INLINE Floats gelu(Floats x) {
  const Floats size = min(splat(6.0F), bits_as<Floats>(bits_as<Ints>(x) & 0x7FFFFFFF));
  Floats series = multiply_add(size, splat(2.38614793e-5F), splat(-0.000689340115F));
  series = multiply_add(size, series, splat(0.00782349985F));
  series = multiply_add(size, series, splat(-0.0530276597F));
  series = multiply_add(size, series, splat(-0.459041536F));
  series = multiply_add(size, series, splat(-1.15112185F));
  return multiply_add(-size, exp2(multiply_add(size, series, splat(-1.0F))), max(Floats{}, x));
}

template <Activation Kind>
TOKENMILL_INLINE Floats activate(Floats x) {
  if constexpr (Kind == Activation::silu) return x / one_plus_exp2(x * -kLog2E);
  if constexpr (Kind == Activation::gelu) return gelu(x);
  if constexpr (Kind == Activation::gelu_tanh) {
    // (1 + tanh(y)) / 2 = sigmoid(2 y)
    constexpr float kSlope = -1.59576912F * kLog2E;
    return x / one_plus_exp2(x * multiply_add(x * x, splat(0.044715F * kSlope), splat(kSlope)));
  }
  if constexpr (Kind == Activation::quick_gelu) return x / one_plus_exp2(x * (-1.702F * kLog2E));
  if constexpr (Kind == Activation::relu) return max(Floats{}, x);
  if constexpr (Kind == Activation::tanh) return hyperbolic_tangent(x);
  return x;
}

TOKENMILL_INLINE void write_vector(const Write& write, Floats value, float* row, int offset,
                                   int width) {
  value *= write.scale;
  if (write.soft_cap != 0) value = hyperbolic_tangent(value / write.soft_cap) * write.soft_cap;
  if (write.adds) value += load_within(row, offset, width);
  store_within(row, offset, width, value);
}

// A plain panel is whole, with no scale, cap, update or separate gates, so the compiler drops those
// branches.
template <Activation Kind, bool Plain>
void write_panel(const PanelProduct& product, int first_row, int rows, const Floats* totals) {
  // Copies, which the stores below cannot change.
  const Write write = Plain ? Write{.adds = product.write.adds} : product.write;
  const int outputs = Plain ? 2 * kLanes : product.outputs;
  const bool gated = product.gated;
  const float* bias = product.bias;
  const PanelUpdates updates = Plain ? PanelUpdates{} : product.updates;
  const size_t stride = product.out_stride;
  for (int row = first_row; row < first_row + rows; ++row, totals += 2) {
    Floats first = totals[0];
    Floats second = totals[1];
    if (bias != nullptr) {
      first += load(bias);
      second += load(bias + kLanes);
    }
    if (updates.has_row != nullptr && updates.has_row[row] != 0) {
      first += load(updates.values + row * 2 * kLanes);
      second += load(updates.values + row * 2 * kLanes + kLanes);
    }
    float* out = product.out + row * stride;
    if (!Plain && product.meets_gates) {
      first *= load_within(out, 0, outputs);
      second *= load_within(out, kLanes, outputs);
    }
    if (gated) {
      write_vector(write, activate<Kind>(first) * second, out, 0, outputs);
    } else {
      write_vector(write, activate<Kind>(first), out, 0, outputs);
      write_vector(write, activate<Kind>(second), out, kLanes, outputs);
    }
  }
}

template <Activation Kind>
TOKENMILL_INLINE void write_activated(const PanelProduct& product, int first_row, int rows,
                                      const Floats* totals) {
  const bool is_plain = product.outputs == (product.gated ? kLanes : 2 * kLanes) &&
                        product.write.scale == 1 && product.write.soft_cap == 0 &&
                        product.updates.has_row == nullptr && !product.meets_gates;
  if (is_plain) return write_panel<Kind, true>(product, first_row, rows, totals);
  write_panel<Kind, false>(product, first_row, rows, totals);
}

}  // namespace

void write_rows(const PanelProduct& product, int first_row, int rows, const Floats* totals) {
  using enum Activation;
  switch (product.activation) {
    case none:
      return write_activated<none>(product, first_row, rows, totals);
    case silu:
      return write_activated<silu>(product, first_row, rows, totals);
    case gelu:
      return write_activated<gelu>(product, first_row, rows, totals);
    case gelu_tanh:
      return write_activated<gelu_tanh>(product, first_row, rows, totals);
    case quick_gelu:
      return write_activated<quick_gelu>(product, first_row, rows, totals);
    case relu:
      return write_activated<relu>(product, first_row, rows, totals);
    case tanh:
      return write_activated<tanh>(product, first_row, rows, totals);
  }
}

void normalize_row(const float* in, int width, const RowNorm& norm, Write write, float* out) {
  const NormalizedRow row(in, width, norm);
  for (int offset = 0; offset < width; offset += kLanes) {
    Floats value[1];
    row.read(offset, value);
    write_vector(write, value[0], out, offset, width);
  }
}

}  // namespace tokenmill::cpu::TOKENMILL_ISA
