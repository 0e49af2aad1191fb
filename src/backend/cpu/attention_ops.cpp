#include "backend/cpu/attention_ops.h"

#include <cmath>
#include <vector>

#include "backend/cpu/attention.h"

namespace tokenmill::cpu {
namespace {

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

  void rotary_angles(const Vector& frequencies, float scale, Activations& out) override {
    const std::vector<float>& rates = static_cast<const HostVector&>(frequencies).values;
    start_writing(out).set_shape(std::ssize(plan_->tokens), 2 * std::ssize(rates));
    for (const SequenceSpan& span : plan_->sequences) {
      pool_.parallel_for(span.row_count, [&](int offset, int) {
        float* row = host(out).row(span.first_row + offset);
        for (size_t i = 0; i < rates.size(); ++i) {
          const float angle = static_cast<float>(span.first_position + offset) * rates[i];
          row[i] = std::cos(angle) * scale;
          row[rates.size() + i] = std::sin(angle) * scale;
        }
      });
    }
  }

  void attend(const Activations& qkv, const Activations& angles, const AttentionSpec& spec,
              Activations& out) override {
    attention_->run(host(qkv), host(angles), spec, start_writing(out));
  }

 private:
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
