#include "backend/reference/reference_attention.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "backend/reference/reference_handles.h"
#include "quant/block_formats.h"

namespace tokenmill::reference {
namespace {

class Pages final : public KvCache {
 public:
  enum class Half { key, value };

  Pages(const CacheSpec& spec, int pages) : spec_(spec), pages_(pages) {}

  static size_t floats_per_page(const CacheSpec& spec) {
    const CacheShape& shape = spec.shape;
    return size_t{2} * shape.layers * spec.page_tokens * shape.kv_heads * shape.head_width;
  }

  const CacheSpec& spec() const { return spec_; }

  // One head's key or value, for the sequence whose page table is `table`.
  std::span<float> at(std::span<const PageId> table, int position, int layer, Half half, int head) {
    const size_t entry = position / spec_.page_tokens;
    check(entry < table.size(), "the page table covers the position");
    std::vector<float>& page = pages_.at(table[entry]);
    page.resize(floats_per_page(spec_), kUnwritten);
    size_t index = layer * 2 + static_cast<int>(half);
    index = index * spec_.page_tokens + position % spec_.page_tokens;
    index = index * spec_.shape.kv_heads + head;
    return std::span(page).subspan(index * spec_.shape.head_width, spec_.shape.head_width);
  }

  void release(PageId page) override { pages_.at(page) = std::vector<float>(); }

 private:
  CacheSpec spec_;
  std::vector<std::vector<float>> pages_;
};

using Half = Pages::Half;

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

// One row of a step, and where it stands in its sequence.
struct Place {
  int row = 0;
  int position = 0;
  std::span<const PageId> table;
};

class ReferenceAttention final : public AttentionOps {
 public:
  KvFormat native_kv_format() const override { return KvFormat::f16; }

  size_t page_bytes(const CacheSpec& spec) const override {
    return Pages::floats_per_page(spec) * sizeof(float);
  }

  std::unique_ptr<KvCache> make_cache(const CacheSpec& spec, int pages,
                                      const StepLimits& limits) override {
    grow(scores_, limits.positions);
    grow(operand_, spec.shape.head_width);
    grow(sums_, spec.shape.head_width);
    return std::make_unique<Pages>(spec, pages);
  }

  size_t scratch_bytes() const override { return 0; }

  void begin_step(const StepPlan& plan, KvCache& cache) override {
    plan_ = &plan;
    cache_ = &dynamic_cast<Pages&>(cache);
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

  const StepPlan* plan_ = nullptr;
  Pages* cache_ = nullptr;
  std::vector<float> operand_;  // A normalized query.
  std::vector<double> scores_;
  std::vector<double> sums_;
};

}  // namespace

std::unique_ptr<AttentionOps> make_attention_ops() {
  return std::make_unique<ReferenceAttention>();
}

}  // namespace tokenmill::reference
