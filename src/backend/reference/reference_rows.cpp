#include "backend/reference/reference_rows.h"

#include <cmath>
#include <numbers>

#include "quant/block_formats.h"

namespace tokenmill::reference {
namespace {

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double activate(Activation activation, double x) {
  switch (activation) {
    case Activation::none:
      break;
    case Activation::silu:
      return x * sigmoid(x);
    case Activation::gelu:
      return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case Activation::gelu_tanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Activation::quick_gelu:
      return x * sigmoid(1.702 * x);
    case Activation::relu:
      return x < 0 ? 0 : x;
    case Activation::tanh:
      return std::tanh(x);
  }
  return x;
}

void write_value(double value, const Write& write, float& out) {
  value *= write.scale;
  if (write.soft_cap != 0) value = write.soft_cap * std::tanh(value / write.soft_cap);
  out = write.adds ? out + static_cast<float>(value) : static_cast<float>(value);
}

double dot_by_rule(std::span<const float> weights, std::span<const float> input,
                   const InputRule& rule) {
  if (rule == InputRule{}) return dot(weights, input);
  double sum = 0;
  for (size_t i = 0; i < input.size(); ++i) {
    float value = rule.multipliers.empty() ? input[i] : input[i] * rule.multipliers[i];
    if (rule.rounding) {
      const auto [scale, offset] = *rule.rounding;
      value =
          (std::clamp(std::nearbyint(value / scale) + offset, -128.0F, 127.0F) - offset) * scale;
    }
    sum += static_cast<double>(weights[i]) * value;
  }
  return sum;
}

void copy_rounded(const MatrixPart& from, float scale, WeightFormat format, Rows& to,
                  int first_row) {
  for (int row = 0; row < from.rows(); ++row) {
    const std::span<float> values = to[first_row + row];
    from.decode(row, values);
    for (float& value : values) value *= scale;
    round_to(format, values);
  }
}

std::unique_ptr<Rows> rounded(const FloatMatrix& from, float scale, WeightFormat format) {
  auto rows = std::make_unique<Rows>(from.rows, from.columns);
  rows->set_count(from.rows);
  copy_rounded(from, scale, format, *rows, 0);
  return rows;
}

}  // namespace

Weights::Weights(const MatrixSource& source)
    : rows(source.stacked_outputs(), source.parts.at(0).columns()),
      bias(source.bias),
      update_format(tokenmill::update_format(source)),
      gated(source.gated),
      activation(source.activation) {
  rows.set_count(source.stacked_outputs());
  int next = 0;
  for (const MatrixPart& part : source.parts) {
    const bool is_kept = part.quantized() != nullptr && !source.requantize;
    copy_rounded(part, 1, is_kept ? WeightFormat::f32 : source.format, rows, next);
    rules.insert(rules.end(), part.rows(), std::make_shared<InputRule>(part.input_rule()));
    next += part.rows();
  }
}

Updates::Updates(std::span<const LowRankUpdate> updates) {
  for (const LowRankUpdate& update : updates) {
    const WeightFormat format = weights_of(*update.matrix).update_format;
    updates_.push_back({update.matrix, update.first_output, rounded(update.down, 1, format),
                        rounded(update.up, update.scale, format)});
  }
}

void Updates::add_to(const Matrix& matrix, std::span<const float> input,
                     std::span<double> sums) const {
  for (const Update& update : updates_) {
    if (update.matrix != &matrix) continue;
    for (int rank = 0; rank < update.down->count(); ++rank) {
      const double shrunk = dot((*update.down)[rank], input);
      for (int row = 0; row < update.up->count(); ++row) {
        sums[update.first_output + row] += shrunk * (*update.up)[row][rank];
      }
    }
  }
}

void multiply(const Weights& weights, const Updates* updates, std::span<const float> input,
              std::span<double> sums, const Write& write, std::span<float> out) {
  const int outputs = weights.outputs();
  check(std::ssize(out) == outputs, "the output's width fits");
  for (int row = 0; row < weights.rows.count(); ++row) {
    sums[row] = dot_by_rule(weights.rows[row], input, *weights.rules[row]) +
                (weights.bias.empty() ? 0 : weights.bias[row]);
  }
  if (updates != nullptr) updates->add_to(weights, input, sums);
  for (int i = 0; i < outputs; ++i) {
    const double partner = weights.gated ? sums[outputs + i] : 1;
    write_value(activate(weights.activation, sums[i]) * partner, write, out[i]);
  }
}

void write_row(std::span<const float> values, const Write& write, std::span<float> out) {
  check(values.size() == out.size(), "the output's width fits");
  for (size_t i = 0; i < out.size(); ++i) write_value(values[i], write, out[i]);
}

}  // namespace tokenmill::reference
