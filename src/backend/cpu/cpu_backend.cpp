#include "backend/cpu/cpu_backend.h"

#include <algorithm>
#include <cstring>

#include "backend/cpu/attention_ops.h"
#include "backend/cpu/expert_mixer.h"
#include "backend/cpu/host_handles.h"
#include "backend/cpu/instruction_sets.h"
#include "backend/cpu/linear.h"
#include "backend/cpu/rank_exchange.h"

namespace tokenmill {
namespace cpu {
namespace {

InputRows input_rows(const Activations& in, const Norm& norm) {
  const int width = host(in).width();
  return {
      .values = host(in).row(0),
      .stride = static_cast<size_t>(width),
      .width = width,
      .count = host(in).rows(),
      .norm = {gains_of(norm, width), values_of(norm.bias, width), norm.epsilon, norm.centered}};
}

// Readies `out` for results of this shape. It keeps what is still to be read.
OutputRows output_rows(Activations& out, int rows, int width, const Write& write,
                       const Activations* in = nullptr) {
  check(!write.adds || host(out).rows() == rows, "rows to add to");
  if (!write.adds && &out != in) start_writing(out);
  host(out).set_shape(rows, width);
  return {host(out).row(0), static_cast<size_t>(width), write};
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
        measures_only_(options.measure_only),
        workspace_(pool, *isa_.kernels, options.allow_bf16_inputs),
        exchange_(workspace_, options.collectives),
        attention_(make_attention_ops(pool, *isa_.kernels, poisons_)),
        weights_(pool, labelled_for(isa_, options.weight_cache)) {}

  std::string description() const override {
    return fmt::format("CPU, {} kernels, {} thread{}", isa_.name, pool_.size(),
                       pool_.size() == 1 ? "" : "s");
  }

  MemoryUse memory_use() const override {
    return {.weights = used_.weights,
            .scratch = used_.scratch + workspace_.scratch_bytes() + low_rank_.scratch_bytes() +
                       linear_.scratch_bytes() + mixer_.scratch_bytes() +
                       exchange_.scratch_bytes() + attention_->scratch_bytes()};
  }

  std::unique_ptr<Matrix> load_matrix(const MatrixSource& source) override {
    auto matrix = std::make_unique<PackedMatrix>();
    matrix->update_format = update_format(source);
    matrix->shares = source.shares;
    matrix->is_for_first_rank = source.is_for_first_rank;
    for (const Section& section : sections_of(source)) {
      const MatrixLayout layout(section.source, *isa_.kernels);
      used_.weights += layout.bytes();
      workspace_.reserve(layout);
      matrix->sections.emplace_back(section, layout,
                                    measures_only_ ? nullptr : panels_of(section.source, layout));
    }
    return matrix;
  }

  std::unique_ptr<Vector> load_vector(std::span<const float> values) override {
    used_.weights += values.size_bytes();
    return std::make_unique<HostVector>(values);
  }

  std::unique_ptr<Activations> make_activations(int max_rows, int width) override {
    auto activations = std::make_unique<HostActivations>(max_rows, width, poisons_);
    used_.scratch += activations->memory().size();
    linear_.reserve(max_rows, width);
    low_rank_.reserve(max_rows, 0);
    return activations;
  }

  std::unique_ptr<Adapter> load_adapter(std::span<const LowRankUpdate> updates) override {
    auto adapter = std::make_unique<PackedAdapter>(updates);
    low_rank_.reserve(0, adapter->most_rank_vectors());
    return adapter;
  }

  void reserve_for(const Mixture& mixture, int max_rows) override {
    mixer_.reserve(mixture, max_rows);
  }

  void reserve_look_up(const Matrix& table, int max_rows) override {
    if (packed(table).shares) exchange_.reserve(max_rows, packed(table).inputs());
  }

  void finish_loading() override { weights_.save(); }

  AttentionOps& attention() const override { return *attention_; }
  RankOps* ranks() override { return &exchange_; }

  void begin_step(const StepPlan& plan, KvCache& cache) override {
    attention_->begin_step(plan, cache);
    if (!poisons_) return;
    workspace_.poison();
    low_rank_.poison();
    linear_.poison();
    mixer_.poison();
  }

  void use_adapters(std::span<const Adapter* const> by_row) override { low_rank_.use(by_row); }

  void look_up(const Matrix& table, std::span<const int32_t> ids, const Write& write,
               Activations& out) override {
    const PackedMatrix& rows = packed(table);
    check(std::ranges::all_of(ids, [&](int32_t id) { return id >= 0 && id < rows.all_outputs(); }),
          "ids within the table");
    const OutputRows to = output_rows(out, std::ssize(ids), rows.inputs(), write);
    if (rows.shares) return exchange_.look_up(rows, ids, to);
    const uint64_t first_key = workspace_.new_keys(rows.outputs());
    pool_.parallel_for(std::ssize(ids), [&](int row, int thread) {
      ThreadScratch& own = workspace_.threads()[thread];
      float* const decoded = floats_in(own.inputs);
      if (own.needs_inputs(first_key + ids[row])) rows.read_row(ids[row], decoded);
      isa_.kernels->normalize(decoded, rows.inputs(), {}, write, to.values + row * to.stride);
    });
  }

  void linear(const Activations& in, const Norm& norm, const Matrix& matrix, const Write& write,
              Activations& out) override {
    const PackedMatrix& weights = packed(matrix);
    const InputRows from = input_rows(in, norm);
    check(from.width == weights.inputs() && &in != &out, "separate inputs as wide as the matrix");
    const OutputRows to = output_rows(out, from.count, weights.all_outputs(), write);
    linear_.run(weights, from, own_columns(to, weights.shares));
    if (!weights.shares) return;
    const Block all = block_of(to, from.count, weights.all_outputs());
    Collectives& others = exchange_.collectives();
    weights.is_for_first_rank ? others.collect_columns(all, weights.shares.by_rank)
                              : others.share_columns(all, weights.shares.by_rank);
  }

  void linear_per_head(const Activations& in, std::span<const std::unique_ptr<Matrix>> matrices,
                       Activations& out) override {
    const int heads = std::ssize(matrices);
    const PackedMatrix& first = packed(*matrices.front());
    InputRows from = input_rows(in, Norm{});
    check(from.width == heads * first.inputs() && &in != &out, "separate inputs for each matrix");
    from.width = first.inputs();
    OutputRows to = output_rows(out, from.count, heads * first.outputs(), Write::replace);
    for (const std::unique_ptr<Matrix>& matrix : matrices) {
      batch_.add(packed(*matrix), from, to);
      from.values += first.inputs();
      to.values += first.outputs();
    }
    batch_.run();
  }

  void mix_experts(const Activations& in, const Norm& norm, const Mixture& mixture,
                   const Write& write, Activations& out) override {
    const InputRows from = input_rows(in, norm);
    mixer_.run(mixture, from, output_rows(out, from.count, from.width, write, &in));
  }

  void normalize(const Activations& in, const Norm& norm, const Write& write,
                 Activations& out) override {
    const InputRows from = input_rows(in, norm);
    const OutputRows to = output_rows(out, from.count, from.width, write, &in);
    pool_.parallel_for(from.count, [&](int row, int) {
      isa_.kernels->normalize(from.values + row * from.stride, from.width, from.norm, write,
                              to.values + row * to.stride);
    });
  }

  void gather(const Activations& in, std::span<const int32_t> rows, Activations& out) override {
    const auto exists = [&](int32_t row) { return row >= 0 && row < host(in).rows(); };
    check(std::ranges::all_of(rows, exists), "rows that exist");
    const int width = host(in).width();
    host(out).set_shape(std::ssize(rows), width);
    for (int i = 0; i < std::ssize(rows); ++i) {
      std::memmove(host(out).row(i), host(in).row(rows[i]), width * sizeof(float));
    }
  }

  void copy_rows(const Activations& in, int from, int count, Activations& out, int to) override {
    check(from + count <= host(in).rows() && to + count <= host(out).rows() &&
              host(in).width() == host(out).width(),
          "rows that exist, of one width");
    std::memmove(host(out).row(to), host(in).row(from), sizeof(float) * count * host(in).width());
  }

  void write(std::span<const float> rows, Activations& out) override {
    const int width = host(out).width();
    check(rows.size() % width == 0, "whole rows");
    std::ranges::copy(rows,
                      output_rows(out, std::ssize(rows) / width, width, Write::replace).values);
  }

  std::span<float> read(Activations& from) override {
    return {host(from).row(0), host(from).row(host(from).rows())};
  }

 private:
  const std::byte* panels_of(const MatrixSource& source, const MatrixLayout& layout) {
    const bool is_kept = keeps_codes(source, source.parts.front());
    return weights_.find_or_pack(
        fmt::format("{} ({})", source.name, is_kept ? "as stored" : name_of(source.format)),
        layout.bytes(), [&](std::byte* to) { pack_section(source, layout, to, pool_); });
  }

  ThreadPool& pool_;
  InstructionSet isa_;
  bool poisons_;
  bool measures_only_;
  Workspace workspace_;
  RankExchange exchange_;
  LowRank low_rank_{workspace_};
  Linear linear_{workspace_, low_rank_};
  ProductBatch batch_{workspace_};
  ExpertMixer mixer_{workspace_, linear_, batch_, exchange_};
  std::unique_ptr<AttentionOps> attention_;
  WeightStore weights_;
  MemoryUse used_;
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
