#include "backend/reference/reference_attention.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "backend/reference/reference_handles.h"
#include "backend/reference/reference_pages.h"
#include "quant/block_formats.h"

namespace tokenmill::reference {
namespace {

// One row of a step, and where it stands in its sequence.
struct Place {
  int row = 0;
  int sequence = 0;
  int position = 0;
};

void rotate(std::span<float> channels, const AttentionSpec& spec, int row) {
  if (spec.angles == nullptr) return;
  const std::span<const float> angles = rows_of(*spec.angles)[row];
  check(angles.size() <= channels.size(), "there is a pair of channels for each angle");
  const size_t pairs = angles.size() / 2;
  const bool halves = spec.pairs == RotaryPairs::halves;
  for (size_t i = 0; i < pairs; ++i) {
    float& first = channels[halves ? i : 2 * i];
    float& second = channels[halves ? pairs + i : 2 * i + 1];
    const double x = first;
    const double y = second;
    first = x * angles[i] - y * angles[pairs + i];
    second = y * angles[i] + x * angles[pairs + i];
  }
}

std::span<const float> head_of(const Activations& rows, int row, int head, int width) {
  check((head + 1) * width <= rows_of(rows).width(), "the rows fit the cache's shape");
  return rows_of(rows)[row].subspan(head * width, width);
}

class ReferenceAttention final : public AttentionOps {
 public:
  KvFormat native_kv_format() const override { return KvFormat::f16; }

  size_t page_bytes(const CacheSpec& spec) const override {
    return Pages::floats_per_page(spec) * sizeof(float);
  }

  std::unique_ptr<KvCache> make_cache(const CacheSpec& spec, int pages,
                                      const StepLimits& limits) override {
    grow(scores_, limits.positions);
    grow(query_, spec.shape.head_width);
    grow(sums_, spec.shape.head_width);
    return std::make_unique<Pages>(spec, pages);
  }

  size_t scratch_bytes() const override { return 0; }

  void begin_step(const StepPlan& plan, KvCache& cache) override {
    plan_ = &plan;
    cache_ = &dynamic_cast<Pages&>(cache);
    for (const PageCopy& pages : plan.page_copies) cache_->copy(pages);
  }

  void rotary_angles(const RotarySpec& spec, Activations& out) override {
    const std::span<const float> rates = values_of(*spec.frequencies);
    Rows& to = rows_of(out);
    check(to.width() == 2 * std::ssize(rates), "the output holds a cosine and a sine per angle");
    to.set_count(plan_->tokens.size());
    for_each_place([&](const Place& at) {
      for (int i = 0; i < std::ssize(rates); ++i) {
        const int position = plan_->rotary_positions.empty()
                                 ? at.position
                                 : plan_->rotary_positions.at(at.row)[spec.axis_of(i)];
        // Models are trained with this product rounded to float.
        const double angle = static_cast<float>(position) * rates[i];
        to[at.row][i] = spec.scale * std::cos(angle);
        to[at.row][rates.size() + i] = spec.scale * std::sin(angle);
      }
    });
  }

  void attend(const Activations& qkv, const AttentionSpec& spec, Activations& out) override {
    const int width = shape().head_width;
    const int first_key = shape().query_heads;
    const int first_value = first_key + shape().kv_heads;
    for_each_place([&](const Place& at) {
      for (int head = 0; head < shape().kv_heads; ++head) {
        const std::span<float> entry = cached(at, at.position, spec, head);
        normalize(head_of(qkv, at.row, first_key + head, width), spec.key_norm, entry.first(width));
        rotate(entry.first(width), spec, at.row);
        round_to(cache_->spec().key_format(spec.layer), entry.first(width));
        std::ranges::copy(head_of(qkv, at.row, first_value + head, width), &entry[width]);
        round_to(cache_->spec().format, entry.last(width));
      }
    });
    attend_all(spec, out, [&](int row, int head, std::span<float> query) {
      normalize(head_of(qkv, row, head, width), spec.query_norm, query);
      rotate(query, spec, row);
    });
  }

  void attend_latent(const LatentRows& in, const AttentionSpec& spec, Activations& out) override {
    const int latent = shape().latent_width;
    const int rotary = shape().head_width - latent;
    for_each_place([&](const Place& at) {
      const std::span<const float> raw = head_of(in.keys, at.row, 0, latent + rotary);
      const std::span<float> key = cached(at, at.position, spec, 0);
      normalize(raw.first(latent), spec.key_norm, key.first(latent));
      std::ranges::copy(raw.last(rotary), &key[latent]);
      rotate(key.last(rotary), spec, at.row);
      round_to(cache_->spec().format, key.first(latent));
      round_to(cache_->spec().format, key.last(rotary));
    });
    attend_all(spec, out, [&](int row, int head, std::span<float> query) {
      normalize(head_of(in.latent_queries, row, head, latent), spec.query_norm,
                query.first(latent));
      std::ranges::copy(head_of(in.rotary_queries, row, head, rotary), &query[latent]);
      rotate(query.last(rotary), spec, row);
    });
  }

 private:
  const CacheShape& shape() const { return cache_->spec().shape; }
  int layer_of(const AttentionSpec& spec) const {
    return cache_->spec().bidirectional ? 0 : spec.layer;
  }

  std::span<float> cached(const Place& at, int position, const AttentionSpec& spec, int head) {
    return cache_->at(*plan_, at.sequence, position, layer_of(spec), head);
  }

  template <class Visit>
  void for_each_place(const Visit& visit) const {
    for (int sequence = 0; sequence < std::ssize(plan_->sequences); ++sequence) {
      const SequenceSpan& span = plan_->sequences[sequence];
      for (int i = 0; i < span.row_count; ++i) {
        visit(Place{span.first_row + i, sequence, span.first_position + i});
      }
    }
  }

  template <class MakeQuery>
  void attend_all(const AttentionSpec& spec, Activations& out, const MakeQuery& make_query) {
    const int width = shape().value_width();
    Rows& to = rows_of(out);
    check(to.width() == shape().query_heads * width, "the output holds every head");
    to.set_count(plan_->tokens.size());
    const std::span<float> query = std::span(query_).first(shape().head_width);
    for_each_place([&](const Place& at) {
      for (int head = 0; head < shape().query_heads; ++head) {
        make_query(at.row, head, query);
        const int kv_head = head / (shape().query_heads / shape().kv_heads);
        attend_head(query, kv_head, spec, at, to[at.row].subspan(head * width, width));
      }
    });
  }

  void attend_head(std::span<const float> query, int kv_head, const AttentionSpec& spec,
                   const Place& at, std::span<float> out) {
    const int first = first_visible(at.position, shape().window(layer_of(spec)));
    const int end =
        cache_->spec().bidirectional ? plan_->sequences[at.sequence].row_count : at.position + 1;
    check(end <= std::ssize(scores_), "the position is within the step limits");
    for (int position = first; position < end; ++position) {
      const double score =
          spec.scale * dot(query, cached(at, position, spec, kv_head).first(query.size()));
      scores_[position] =
          spec.soft_cap > 0 ? spec.soft_cap * std::tanh(score / spec.soft_cap) : score;
    }
    const double peak = *std::max_element(scores_.begin() + first, scores_.begin() + end);
    const int first_channel = shape().latent_width > 0 ? 0 : shape().head_width;
    double total = 0;
    std::ranges::fill(sums_, 0);
    for (int position = first; position < end; ++position) {
      const double weight = std::exp(scores_[position] - peak);
      const float* value = &cached(at, position, spec, kv_head)[first_channel];
      for (size_t i = 0; i < out.size(); ++i) sums_[i] += weight * value[i];
      total += weight;
    }
    for (size_t i = 0; i < out.size(); ++i) out[i] = sums_[i] / total;
  }

  const StepPlan* plan_ = nullptr;
  Pages* cache_ = nullptr;
  std::vector<float> query_;
  std::vector<double> scores_;
  std::vector<double> sums_;
};

}  // namespace

std::unique_ptr<AttentionOps> make_attention_ops() {
  return std::make_unique<ReferenceAttention>();
}

}  // namespace tokenmill::reference
