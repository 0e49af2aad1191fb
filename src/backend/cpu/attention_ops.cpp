#include "backend/cpu/attention_ops.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "backend/cpu/attention.h"

namespace tokenmill::cpu {
namespace {

RotaryPosition rotary_position_of(const StepPlan& plan, int row) {
  if (!plan.rotary_positions.empty()) return plan.rotary_positions[row];
  const SequenceSpan& span =
      *std::prev(std::ranges::upper_bound(plan.sequences, row, {}, &SequenceSpan::first_row));
  const int position = span.first_position + row - span.first_row;
  return {position, position, position};
}

class CpuAttentionOps final : public AttentionOps {
 public:
  CpuAttentionOps(ThreadPool& pool, const KernelSet& kernels, bool poisons)
      : pool_(pool), kernels_(kernels), poisons_(poisons) {}

  KvFormat native_kv_format() const override {
    return kernels_.has_bf16_dot ? KvFormat::bf16 : KvFormat::f16;
  }

  size_t page_bytes(const CacheSpec& spec) const override { return PageLayout(spec).bytes; }

  std::unique_ptr<KvCache> make_cache(const CacheSpec& spec, int pages,
                                      const StepLimits& limits) override {
    auto cache = std::make_unique<Attention>(pool_, kernels_.attention, spec, pages, limits);
    scratch_bytes_ += cache->scratch_bytes();
    return cache;
  }

  size_t scratch_bytes() const override { return scratch_bytes_; }

  void begin_step(const StepPlan& plan, KvCache& cache) override {
    plan_ = &plan;
    attention_ = &static_cast<Attention&>(cache);
    attention_->begin_step(plan);
    if (poisons_) attention_->poison(plan);
  }

  void rotary_angles(const RotarySpec& spec, Activations& out) override {
    const std::vector<float>& rates = static_cast<const HostVector&>(*spec.frequencies).values;
    const int pairs = std::ssize(rates);
    start_writing(out).set_shape(std::ssize(plan_->tokens), 2 * pairs);
    pool_.parallel_for(std::ssize(plan_->tokens), [&](int row, int) {
      const RotaryPosition position = rotary_position_of(*plan_, row);
      float* angles = host(out).row(row);
      for (int i = 0; i < pairs; ++i) {
        const float angle = static_cast<float>(position[spec.axis_of(i)]) * rates[i];
        angles[i] = std::cos(angle) * spec.scale;
        angles[pairs + i] = std::sin(angle) * spec.scale;
      }
    });
  }

  void attend(const Activations& qkv, const AttentionSpec& spec, Activations& out) override {
    const CacheShape& shape = attention_->shape();
    const int width = shape.head_width;
    check(shape.latent_width == 0, "a cache with values");
    check_rows(qkv, (shape.query_heads + 2 * shape.kv_heads) * width);
    const int keys = shape.query_heads * width;
    run({.queries = {&host(qkv), 0, width},
         .keys = {&host(qkv), keys, width},
         .values = {&host(qkv), keys + shape.kv_heads * width, width}},
        spec, out);
  }

  void attend_latent(const LatentRows& in, const AttentionSpec& spec, Activations& out) override {
    const CacheShape& shape = attention_->shape();
    const int latent = shape.latent_width;
    const int rotary = shape.head_width - latent;
    check(latent > 0 && spec.angles != nullptr, "a latent cache, and angles");
    check_rows(in.latent_queries, shape.query_heads * latent);
    check_rows(in.rotary_queries, shape.query_heads * rotary);
    check_rows(in.keys, shape.head_width);
    check_rows(*spec.angles, rotary);
    run({.queries = {&host(in.latent_queries), 0, latent},
         .keys = {&host(in.keys), 0, latent},
         .rotary_queries = {&host(in.rotary_queries), 0, rotary},
         .rotary_keys = {&host(in.keys), latent, rotary}},
        spec, out);
  }

 private:
  void check_rows(const Activations& in, int width) const {
    check(host(in).rows() == std::ssize(plan_->tokens) && host(in).width() == width,
          "attention inputs that match the plan and the cache");
  }

  void run(const LayerHeads& heads, const AttentionSpec& spec, Activations& out) {
    const CacheShape& shape = attention_->shape();
    if (spec.angles != nullptr) {
      check_rows(*spec.angles, std::min(host(*spec.angles).width(), shape.head_width));
    }
    start_writing(out).set_shape(std::ssize(plan_->tokens),
                                 shape.query_heads * shape.value_width());
    attention_->run(heads, spec, host(out));
  }

  ThreadPool& pool_;
  const KernelSet& kernels_;
  bool poisons_;
  size_t scratch_bytes_ = 0;
  const StepPlan* plan_ = nullptr;
  Attention* attention_ = nullptr;
};

}  // namespace

std::unique_ptr<AttentionOps> make_attention_ops(ThreadPool& pool, const KernelSet& kernels,
                                                 bool poisons) {
  return std::make_unique<CpuAttentionOps>(pool, kernels, poisons);
}

}  // namespace tokenmill::cpu
