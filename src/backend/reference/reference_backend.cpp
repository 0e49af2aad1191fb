#include "backend/reference/reference_backend.h"

#include <cmath>

#include "backend/reference/reference_handles.h"
#include "quant/block_formats.h"

namespace tokenmill {
namespace reference {
namespace {

using Half = Pages::Half;

const Rows& rows_of(const Activations& handle) { return dynamic_cast<const Rows&>(handle); }
Rows& rows_of(Activations& handle) { return dynamic_cast<Rows&>(handle); }
const Weights& weights_of(const Matrix& handle) { return dynamic_cast<const Weights&>(handle); }
std::span<const float> values_of(const Vector& handle) {
  return dynamic_cast<const Floats&>(handle).values;
}

double dot(std::span<const float> left, std::span<const float> right) {
  check(left.size() == right.size(), "the operands have one width");
  double sum = 0;
  for (size_t i = 0; i < left.size(); ++i) sum += static_cast<double>(left[i]) * right[i];
  return sum;
}

void normalize(std::span<const float> from, const Norm& norm, std::span<float> to) {
  std::ranges::copy(from, to.begin());
  if (norm.gains == nullptr) return;
  const std::span<const float> gains = values_of(*norm.gains);
  check(gains.size() == from.size(), "a norm has one gain per channel");
  const double scale = 1 / std::sqrt(dot(from, from) / from.size() + norm.epsilon);
  for (size_t i = 0; i < from.size(); ++i) to[i] = from[i] * scale * gains[i];
}

void rotate(std::span<float> head, std::span<const float> angles) {
  check(angles.size() == head.size(), "there is one angle per pair of channels");
  const size_t half = head.size() / 2;
  for (size_t i = 0; i < half; ++i) {
    const double x = head[i];
    const double y = head[half + i];
    head[i] = x * angles[i] - y * angles[half + i];
    head[half + i] = y * angles[i] + x * angles[half + i];
  }
}

double output_of(const Weights& weights, int output, std::span<const float> input) {
  const auto affine = [&](int row) {
    return dot(weights.rows[row], input) + (weights.bias.empty() ? 0 : weights.bias[row]);
  };
  const double first = affine(output);
  if (!weights.gated) return first;
  return first / (1 + std::exp(-first)) * affine(weights.rows.count() / 2 + output);
}

template <class T>
void grow(std::vector<T>& buffer, size_t size) {
  if (buffer.size() < size) buffer.resize(size);
}

// One row of a step, and where it stands in its sequence.
struct Place {
  int row = 0;
  int position = 0;
  std::span<const PageId> table;
};

class ReferenceBackend final : public Backend {
 public:
  std::string description() const override { return "reference (plain loops, 1 thread)"; }
  MemoryUse memory_use() const override { return memory_; }
  KvFormat native_kv_format() const override { return KvFormat::f16; }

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

  size_t page_bytes(const CacheSpec& spec) const override {
    return Pages::floats_per_page(spec) * sizeof(float);
  }

  std::unique_ptr<KvCache> make_cache(const CacheSpec& spec, int pages,
                                      const StepLimits& limits) override {
    grow(scores_, limits.positions);
    grow(sums_, spec.shape.head_width);
    return std::make_unique<Pages>(spec, pages);
  }

  void begin_step(const StepPlan& plan, KvCache& cache) override {
    plan_ = &plan;
    cache_ = &dynamic_cast<Pages&>(cache);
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

  void rotary_angles(const Vector& frequencies, float scale, Activations& out) override {
    const std::span<const float> rates = values_of(frequencies);
    Rows& to = rows_of(out);
    check(to.width() == 2 * std::ssize(rates), "the output holds a cosine and a sine per angle");
    to.set_count(plan_->tokens.size());
    for_each_place([&](const Place& place) {
      for (size_t i = 0; i < rates.size(); ++i) {
        // Models are trained with this product rounded to float.
        const double angle = static_cast<float>(place.position) * rates[i];
        to[place.row][i] = scale * std::cos(angle);
        to[place.row][rates.size() + i] = scale * std::sin(angle);
      }
    });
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

  void attend(const Activations& qkv, const Activations& angles, const AttentionSpec& spec,
              Activations& out) override {
    const CacheShape& shape = cache_->spec().shape;
    const int width = shape.head_width;
    const Rows& from = rows_of(qkv);
    const Rows& turns = rows_of(angles);
    Rows& to = rows_of(out);
    check(from.width() == (shape.query_heads + 2 * shape.kv_heads) * width &&
              to.width() == shape.query_heads * width && spec.layer < shape.layers,
          "the rows fit the cache's shape");
    to.set_count(from.count());
    for_each_place([&](const Place& at) { store(from[at.row], turns[at.row], spec, at); });
    for_each_place([&](const Place& at) {
      const std::span<float> query = std::span(operand_).first(width);
      for (int head = 0; head < shape.query_heads; ++head) {
        normalize(from[at.row].subspan(head * width, width), spec.query_norm, query);
        rotate(query, turns[at.row]);
        const int kv_head = head / (shape.query_heads / shape.kv_heads);
        attend_head(query, kv_head, spec, at, to[at.row].subspan(head * width, width));
      }
    });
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
  template <class Visit>
  void for_each_place(const Visit& visit) const {
    for (const SequenceSpan& sequence : plan_->sequences) {
      const auto table = std::span(plan_->page_tables).subspan(sequence.table_offset);
      for (int i = 0; i < sequence.row_count; ++i) {
        visit(Place{sequence.first_row + i, sequence.first_position + i, table});
      }
    }
  }

  void store(std::span<const float> qkv, std::span<const float> angles, const AttentionSpec& spec,
             const Place& place) {
    const CacheShape& shape = cache_->spec().shape;
    const int width = shape.head_width;
    const auto keys = qkv.subspan(shape.query_heads * width);
    const auto values = keys.subspan(shape.kv_heads * width);
    for (int head = 0; head < shape.kv_heads; ++head) {
      const auto key = cache_->at(place.table, place.position, spec.layer, Half::key, head);
      normalize(keys.subspan(head * width, width), spec.key_norm, key);
      rotate(key, angles);
      round_to(cache_->spec().key_format(spec.layer), key);

      const auto value = cache_->at(place.table, place.position, spec.layer, Half::value, head);
      std::ranges::copy(values.subspan(head * width, width), value.begin());
      round_to(cache_->spec().format, value);
    }
  }

  void attend_head(std::span<const float> query, int kv_head, const AttentionSpec& spec,
                   const Place& place, std::span<float> out) {
    const auto cached = [&](int position, Half half) {
      return cache_->at(place.table, position, spec.layer, half, kv_head);
    };
    check(place.position < std::ssize(scores_), "the position is within the step limits");
    const std::span<double> scores = std::span(scores_).first(place.position + 1);
    for (int position = 0; position <= place.position; ++position) {
      scores[position] = spec.scale * dot(query, cached(position, Half::key));
    }
    const double peak = std::ranges::max(scores);
    double total = 0;
    std::ranges::fill(sums_, 0);
    for (int position = 0; position <= place.position; ++position) {
      const double weight = std::exp(scores[position] - peak);
      const std::span<const float> value = cached(position, Half::value);
      for (size_t i = 0; i < out.size(); ++i) sums_[i] += weight * value[i];
      total += weight;
    }
    for (size_t i = 0; i < out.size(); ++i) out[i] = sums_[i] / total;
  }

  MemoryUse memory_;
  const StepPlan* plan_ = nullptr;
  Pages* cache_ = nullptr;
  std::vector<float> operand_;  // A normalized row or query.
  std::vector<double> scores_;
  std::vector<double> sums_;
};

}  // namespace
}  // namespace reference

std::unique_ptr<Backend> make_reference_backend() {
  return std::make_unique<reference::ReferenceBackend>();
}

}  // namespace tokenmill
