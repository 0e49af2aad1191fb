#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "backend/attention_spec.h"
#include "backend/epilogue.h"
#include "backend/handles.h"
#include "backend/norm.h"
#include "backend/rank_ops.h"
#include "backend/sources.h"
#include "plan/step_plan.h"
#include "quant/formats.h"

namespace tokenmill {

struct MemoryUse {
  size_t weights = 0;
  size_t scratch = 0;  // Activations and work space, at the largest step.
};

// The operations that models are made of, each over a whole step. A row's result depends on
// nothing but its own sequence: not on the other rows, the chunking or the thread count.
// Operations allocate nothing.
class Backend {
 public:
  virtual ~Backend() = default;

  // For the start-up log.
  virtual std::string description() const = 0;
  virtual MemoryUse memory_use() const = 0;

  // These copy what they need from their arguments.
  virtual std::unique_ptr<Matrix> load_matrix(const MatrixSource& source) = 0;
  virtual std::unique_ptr<Vector> load_vector(std::span<const float> values) = 0;
  virtual std::unique_ptr<Activations> make_activations(int max_rows, int width) = 0;
  // May be called between steps. No two updates may touch the same output.
  virtual std::unique_ptr<Adapter> load_adapter(std::span<const LowRankUpdate> updates) = 0;
  // Makes the room that mix_experts() needs for this mixture.
  virtual void reserve_for(const Mixture& mixture, int max_rows) = 0;
  // Likewise for look_up(), if the table has shares.
  virtual void reserve_look_up(const Matrix& /*table*/, int /*max_rows*/) {}
  // Follows the model's last matrix.
  virtual void finish_loading() {}

  virtual AttentionOps& attention() const = 0;
  KvFormat native_kv_format() const { return attention().native_kv_format(); }
  size_t page_bytes(const CacheSpec& spec) const { return attention().page_bytes(spec); }
  std::unique_ptr<KvCache> make_cache(const CacheSpec& spec, int pages,
                                      const StepLimits& limits) const {
    return attention().make_cache(spec, pages, limits);
  }

  // Null for a back end that runs only whole models.
  virtual RankOps* ranks() { return nullptr; }

  // Starts a step that uses a cache. `plan` and `cache` serve attention() until the next call.
  virtual void begin_step(const StepPlan& plan, KvCache& cache) = 0;

  // From now on linear() gives row i the updates of by_row[i], which may be null. An empty list
  // means no adapters, and must be set before one that was listed is destroyed.
  virtual void use_adapters(std::span<const Adapter* const> by_row) = 0;

  // out[i] = or += table[ids[i]]
  virtual void look_up(const Matrix& table, std::span<const int32_t> ids, const Write& write,
                       Activations& out) = 0;

  // out = or += matrix(norm(in))
  virtual void linear(const Activations& in, const Norm& norm, const Matrix& matrix,
                      const Write& write, Activations& out) = 0;

  // A row holds the inputs of each matrix in turn, and its result their outputs. No adapter
  // applies.
  virtual void linear_per_head(const Activations& in,
                               std::span<const std::unique_ptr<Matrix>> matrices,
                               Activations& out) = 0;

  // out = or += the weighted sum, in index order, of the experts chosen for norm(in).
  // `out` may be `in`.
  virtual void mix_experts(const Activations& in, const Norm& norm, const Mixture& mixture,
                           const Write& write, Activations& out) = 0;

  // out = or += norm(in). `out` may be `in`. With Norm{}, this copies, scales or adds.
  virtual void normalize(const Activations& in, const Norm& norm, const Write& write,
                         Activations& out) = 0;

  // out[i] = in[rows[i]]. If the rows ascend, `out` may be `in`.
  virtual void gather(const Activations& in, std::span<const int32_t> rows, Activations& out) = 0;

  // Replaces `count` rows of `out`, from row `to`, by those of `in` from row `from`.
  virtual void copy_rows(const Activations& in, int from, int count, Activations& out, int to) = 0;

  // Sets `out` to these rows, given end to end in host memory.
  virtual void write(std::span<const float> rows, Activations& out) = 0;

  // The rows, end to end, in host memory that the caller may change until `from` is next written.
  virtual std::span<float> read(Activations& from) = 0;
};

}  // namespace tokenmill
