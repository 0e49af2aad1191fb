#include "backend/cpu/cpu_backend.h"

#include <algorithm>
#include <cstring>

#include "backend/cpu/attention_ops.h"
#include "backend/cpu/instruction_sets.h"
#include "backend/cpu/linear.h"

namespace tokenmill {
namespace cpu {
namespace {

const PackedMatrix& packed(const Matrix& handle) {
  return static_cast<const PackedMatrix&>(handle);
}

// Each instruction set packs in its own way.
std::optional<WeightCacheOptions> labelled_for(const InstructionSet& isa,
                                               std::optional<WeightCacheOptions> cache) {
  if (cache) cache->label += fmt::format(", {}", isa.name);
  return cache;
}

class CpuBackend final : public Backend {
 public:
  CpuBackend(ThreadPool& pool, const CpuBackendOptions& options)
      : pool_(pool),
        isa_(choose_instruction_set(options.isa)),
        poisons_(options.poison_unused_memory),
        linear_(pool, *isa_.kernels, options.allow_bf16_inputs),
        attention_(make_attention_ops(pool, *isa_.kernels, poisons_)),
        weights_(pool, labelled_for(isa_, options.weight_cache)) {}

  std::string description() const override {
    return fmt::format("CPU, {} kernels, {} thread{}", isa_.name, pool_.size(),
                       pool_.size() == 1 ? "" : "s");
  }

  MemoryUse memory_use() const override {
    return {.weights = used_.weights,
            .scratch = used_.scratch + linear_.scratch_bytes() + attention_->scratch_bytes()};
  }

  std::unique_ptr<Matrix> load_matrix(const MatrixSource& source) override {
    const MatrixLayout layout(source, *isa_.kernels);
    const std::byte* data = weights_.find_or_pack(
        fmt::format("{} ({})", source.name, name_of(source.format)), layout.bytes(),
        [&](std::byte* to) { pack_matrix(source, layout, to, pool_); });
    used_.weights += layout.bytes();
    return std::make_unique<PackedMatrix>(layout, data, source.bias);
  }

  std::unique_ptr<Vector> load_vector(std::span<const float> values) override {
    used_.weights += values.size_bytes();
    return std::make_unique<HostVector>(values);
  }

  std::unique_ptr<Activations> make_activations(int max_rows, int width) override {
    auto activations = std::make_unique<HostActivations>(max_rows, width, poisons_);
    used_.scratch += activations->memory().size();
    linear_.reserve(max_rows, width);
    return activations;
  }

  void finish_loading() override { weights_.save(); }

  AttentionOps& attention() const override { return *attention_; }

  void begin_step(const StepPlan& plan, KvCache& cache) override {
    plan_ = &plan;
    attention_->begin_step(plan, cache);
    if (poisons_) linear_.poison();
  }

  void embed(const Matrix& table, Activations& out) override {
    const std::vector<TokenId>& tokens = plan_->tokens;
    const MatrixLayout& layout = packed(table).layout();
    check(std::ranges::all_of(tokens, [&](TokenId id) { return id >= 0 && id < layout.outputs; }),
          "tokens within the vocabulary");
    start_writing(out).set_shape(std::ssize(tokens), layout.inputs);
    pool_.parallel_for(std::ssize(tokens), [&](int row, int) {
      packed(table).read_row(tokens[row], host(out).row(row));
    });
  }

  void linear(const Activations& in, const Norm& norm, const Matrix& matrix, Write write,
              Activations& out) override {
    linear_.run(host(in), norm, packed(matrix), write,
                write == Write::add ? host(out) : start_writing(out));
  }

  void gather(const Activations& in, std::span<const int32_t> rows, Activations& out) override {
    check(rows.empty() || rows.back() < host(in).rows(), "rows that exist");
    const int width = host(in).width();
    host(out).set_shape(std::ssize(rows), width);
    for (int i = 0; i < std::ssize(rows); ++i) {
      std::memmove(host(out).row(i), host(in).row(rows[i]), width * sizeof(float));
    }
  }

  std::span<float> read(Activations& from) override {
    return {host(from).row(0), host(from).row(host(from).rows())};
  }

 private:
  ThreadPool& pool_;
  InstructionSet isa_;
  bool poisons_;
  Linear linear_;
  std::unique_ptr<AttentionOps> attention_;
  WeightStore weights_;
  MemoryUse used_;
  const StepPlan* plan_ = nullptr;
};

}  // namespace
}  // namespace cpu

std::vector<std::string> supported_isas() {
  std::vector<std::string> names;
  for (const cpu::InstructionSet& set : cpu::instruction_sets()) {
    if (set.runs_here) names.emplace_back(set.name);
  }
  return names;
}

std::unique_ptr<Backend> make_cpu_backend(ThreadPool& pool, const CpuBackendOptions& options) {
  return std::make_unique<cpu::CpuBackend>(pool, options);
}

}  // namespace tokenmill
