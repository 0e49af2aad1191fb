#include "backend/reference/reference_backend.h"

#include <algorithm>
#include <vector>

#include "backend/reference/reference_attention.h"
#include "backend/reference/reference_handles.h"
#include "backend/reference/reference_rows.h"

namespace tokenmill {
namespace reference {
namespace {

// Readies `out` for so many results.
Rows& output_rows(Activations& out, int count, const Write& write) {
  check(!write.adds || rows_of(out).count() == count, "there are rows to add to");
  rows_of(out).set_count(count);
  return rows_of(out);
}

class ReferenceBackend final : public Backend {
 public:
  std::string description() const override { return "reference (plain loops, 1 thread)"; }
  MemoryUse memory_use() const override { return memory_; }

  std::unique_ptr<Matrix> load_matrix(const MatrixSource& source) override {
    auto weights = std::make_unique<Weights>(source);
    grow(sums_, weights->rows.count());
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
    adapters_.reserve(max_rows);
    memory_.scratch += rows->bytes();
    return rows;
  }

  std::unique_ptr<Adapter> load_adapter(std::span<const LowRankUpdate> updates) override {
    return std::make_unique<Updates>(updates);
  }

  void reserve_for(const Mixture& mixture, int /*max_rows*/) override {
    grow(logits_, mixture.routing.logit_count() + mixture.routing.scratch_count());
    grow(choices_, mixture.routing.choice_count());
    for (const Expert& expert : mixture.experts) {
      grow(inner_, weights_of(*expert.up).outputs());
      grow(mixed_, weights_of(*expert.down).outputs());
    }
  }

  AttentionOps& attention() const override { return *attention_; }

  void begin_step(const StepPlan& plan, KvCache& cache) override {
    attention_->begin_step(plan, cache);
  }

  void use_adapters(std::span<const Adapter* const> by_row) override {
    adapters_.assign(by_row.begin(), by_row.end());
  }

  void look_up(const Matrix& table, std::span<const int32_t> ids, const Write& write,
               Activations& out) override {
    Rows& to = output_rows(out, ids.size(), write);
    for (int row = 0; row < to.count(); ++row) {
      write_row(weights_of(table).rows[ids[row]], write, to[row]);
    }
  }

  void linear(const Activations& in, const Norm& norm, const Matrix& matrix, const Write& write,
              Activations& out) override {
    const Rows& from = rows_of(in);
    Rows& to = output_rows(out, from.count(), write);
    for (int row = 0; row < from.count(); ++row) {
      const Adapter* adapter = row < std::ssize(adapters_) ? adapters_[row] : nullptr;
      multiply(weights_of(matrix), dynamic_cast<const Updates*>(adapter),
               normalized(from[row], norm), sums_, write, to[row]);
    }
  }

  void linear_per_head(const Activations& in, std::span<const std::unique_ptr<Matrix>> matrices,
                       Activations& out) override {
    const Rows& from = rows_of(in);
    Rows& to = output_rows(out, from.count(), Write::replace);
    const size_t inputs = from.width() / matrices.size();
    const size_t outputs = to.width() / matrices.size();
    for (int row = 0; row < from.count(); ++row) {
      for (size_t head = 0; head < matrices.size(); ++head) {
        multiply(weights_of(*matrices[head]), nullptr, from[row].subspan(head * inputs, inputs),
                 sums_, Write::replace, to[row].subspan(head * outputs, outputs));
      }
    }
  }

  void mix_experts(const Activations& in, const Norm& norm, const Mixture& mixture,
                   const Write& write, Activations& out) override {
    const Rows& from = rows_of(in);
    Rows& to = output_rows(out, from.count(), write);
    for (int row = 0; row < from.count(); ++row) {
      write_row(mixed(mixture, normalized(from[row], norm)), write, to[row]);
    }
  }

  void normalize(const Activations& in, const Norm& norm, const Write& write,
                 Activations& out) override {
    const Rows& from = rows_of(in);
    Rows& to = output_rows(out, from.count(), write);
    for (int row = 0; row < from.count(); ++row) {
      write_row(normalized(from[row], norm), write, to[row]);
    }
  }

  void gather(const Activations& in, std::span<const int32_t> rows, Activations& out) override {
    const Rows& from = rows_of(in);
    Rows& to = rows_of(out);
    check(from.width() == to.width() && (&to != &from || std::ranges::is_sorted(rows)),
          "the rows can be gathered");
    if (&to != &from) to.set_count(rows.size());
    for (size_t i = 0; i < rows.size(); ++i) {
      for (int column = 0; column < to.width(); ++column) to[i][column] = from[rows[i]][column];
    }
    to.set_count(rows.size());
  }

  void copy_rows(const Activations& in, int from, int count, Activations& out, int to) override {
    for (int i = 0; i < count; ++i) {
      write_row(rows_of(in)[from + i], Write::replace, rows_of(out)[to + i]);
    }
  }

  void write(std::span<const float> rows, Activations& out) override {
    write_row(rows, Write::replace,
              output_rows(out, rows.size() / rows_of(out).width(), Write::replace).all());
  }

  std::span<float> read(Activations& from) override { return rows_of(from).all(); }

 private:
  std::span<const float> normalized(std::span<const float> row, const Norm& norm) {
    const std::span<float> result = std::span(operand_).first(row.size());
    reference::normalize(row, norm, result);
    return result;
  }

  std::span<const float> mixed(const Mixture& mixture, std::span<const float> input) {
    const Routing& routing = mixture.routing;
    const std::span<float> logits = std::span(logits_).first(routing.logit_count());
    const std::span<ExpertChoice> choices = std::span(choices_).first(routing.choice_count());
    multiply(weights_of(*mixture.router), nullptr, input, sums_, Write::replace, logits);
    choose_experts(routing, logits, std::span(logits_).subspan(logits.size()), choices);

    const std::span<float> result = std::span(mixed_).first(input.size());
    std::ranges::fill(result, 0);
    for (const auto& [index, weight] : choices) {
      const Weights& up = weights_of(*mixture.experts.at(index).up);
      const std::span<float> inner = std::span(inner_).first(up.outputs());
      multiply(up, nullptr, input, sums_, Write::replace, inner);
      multiply(weights_of(*mixture.experts[index].down), nullptr, inner, sums_,
               {.adds = true, .scale = weight}, result);
    }
    return result;
  }

  MemoryUse memory_;
  std::unique_ptr<AttentionOps> attention_ = make_attention_ops();
  std::vector<const Adapter*> adapters_;

  // Scratch for one row.
  std::vector<float> operand_;
  std::vector<double> sums_;
  std::vector<float> logits_;
  std::vector<ExpertChoice> choices_;
  std::vector<float> inner_;
  std::vector<float> mixed_;
};

}  // namespace
}  // namespace reference

std::unique_ptr<Backend> make_reference_backend() {
  return std::make_unique<reference::ReferenceBackend>();
}

}  // namespace tokenmill
