#include "backend/reference/reference_backend.h"

#include <cmath>

#include "backend/reference/reference_attention.h"
#include "backend/reference/reference_handles.h"
#include "quant/block_formats.h"

namespace tokenmill {
namespace reference {
namespace {

double output_of(const Weights& weights, int output, std::span<const float> input) {
  const auto affine = [&](int row) {
    return dot(weights.rows[row], input) + (weights.bias.empty() ? 0 : weights.bias[row]);
  };
  const double first = affine(output);
  if (!weights.gated) return first;
  return first / (1 + std::exp(-first)) * affine(weights.rows.count() / 2 + output);
}

class ReferenceBackend final : public Backend {
 public:
  std::string description() const override { return "reference (plain loops, 1 thread)"; }
  MemoryUse memory_use() const override { return memory_; }

  std::unique_ptr<Matrix> load_matrix(const MatrixSource& source) override {
    int rows = 0;
    for (const FloatMatrix& part : source.parts) rows += part.rows;
    check(source.bias.empty() || std::ssize(source.bias) == rows, "there is one bias per output");
    auto weights = std::make_unique<Weights>(rows, source.parts.at(0).columns);
    int next = 0;
    for (const FloatMatrix& part : source.parts) {
      check(part.columns == weights->rows.width(), "the parts have one width");
      for (int row = 0; row < part.rows; ++row, ++next) {
        decode_floats(part.type, part.row(row), weights->rows[next]);
        round_to(source.format, weights->rows[next]);
      }
    }
    weights->bias = source.bias;
    weights->gated = source.gated;
    memory_.weights += weights->rows.bytes() + source.bias.size() * sizeof(float);
    return weights;
  }

  std::unique_ptr<Vector> load_vector(std::span<const float> values) override {
    auto vector = std::make_unique<Floats>();
    vector->values.assign(values.begin(), values.end());
    memory_.weights += values.size_bytes();
    return vector;
  }

  std::unique_ptr<Activations> make_activations(int max_rows, int width) override {
    auto rows = std::make_unique<Rows>(max_rows, width);
    grow(operand_, width);
    memory_.scratch += rows->bytes();
    return rows;
  }

  AttentionOps& attention() const override { return *attention_; }

  void begin_step(const StepPlan& plan, KvCache& cache) override {
    plan_ = &plan;
    attention_->begin_step(plan, cache);
  }

  void embed(const Matrix& table, Activations& out) override {
    const Rows& from = weights_of(table).rows;
    Rows& to = rows_of(out);
    check(from.width() == to.width(), "the output is as wide as the table");
    to.set_count(plan_->tokens.size());
    for (int row = 0; row < to.count(); ++row) {
      std::ranges::copy(from[plan_->tokens[row]], to[row].begin());
    }
  }

  void linear(const Activations& in, const Norm& norm, const Matrix& matrix, Write write,
              Activations& out) override {
    const Weights& weights = weights_of(matrix);
    const Rows& from = rows_of(in);
    Rows& to = rows_of(out);
    check(to.width() * (weights.gated ? 2 : 1) == weights.rows.count(), "the output's width fits");
    to.set_count(from.count());
    const std::span<float> input = std::span(operand_).first(from.width());
    for (int row = 0; row < from.count(); ++row) {
      normalize(from[row], norm, input);
      const std::span<float> outputs = to[row];
      for (int i = 0; i < to.width(); ++i) {
        const float value = output_of(weights, i, input);
        outputs[i] = write == Write::add ? outputs[i] + value : value;
      }
    }
  }

  void gather(const Activations& in, std::span<const int32_t> rows, Activations& out) override {
    const Rows& from = rows_of(in);
    Rows& to = rows_of(out);
    check(from.width() == to.width() && std::ranges::is_sorted(rows), "the rows can be gathered");
    if (&to != &from) to.set_count(rows.size());
    for (size_t i = 0; i < rows.size(); ++i) {
      for (int column = 0; column < to.width(); ++column) to[i][column] = from[rows[i]][column];
    }
    to.set_count(rows.size());
  }

  std::span<float> read(Activations& from) override { return rows_of(from).all(); }

 private:
  MemoryUse memory_;
  const StepPlan* plan_ = nullptr;
  std::unique_ptr<AttentionOps> attention_ = make_attention_ops();
  std::vector<float> operand_;  // A normalized row.
};

}  // namespace
}  // namespace reference

std::unique_ptr<Backend> make_reference_backend() {
  return std::make_unique<reference::ReferenceBackend>();
}

}  // namespace tokenmill
