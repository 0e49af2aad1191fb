#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/attention_spec.h"
#include "backend/handles.h"
#include "backend/norm.h"
#include "plan/step_plan.h"
#include "quant/formats.h"

namespace tokenmill {

struct MatrixSource {
  // Their outputs are stacked in this order. All have the same number of columns.
  std::vector<FloatMatrix> parts;
  std::vector<float> bias;  // One per stacked output, or none.
  WeightFormat format = WeightFormat::f32;
  // Two parts of one size, gate and up. The matrix then computes silu(gate) * up.
  bool gated = false;
  std::string name;  // Unique within a model. It finds the matrix in the packed-weight cache.
};

enum class Write { replace, add };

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
  // Follows the model's last matrix.
  virtual void finish_loading() {}

  virtual AttentionOps& attention() const = 0;
  KvFormat native_kv_format() const { return attention().native_kv_format(); }
  size_t page_bytes(const CacheSpec& spec) const { return attention().page_bytes(spec); }
  std::unique_ptr<KvCache> make_cache(const CacheSpec& spec, int pages,
                                      const StepLimits& limits) const {
    return attention().make_cache(spec, pages, limits);
  }
  void rotary_angles(const Vector& frequencies, float scale, Activations& out) const {
    attention().rotary_angles(frequencies, scale, out);
  }
  void attend(const Activations& qkv, const Activations& angles, const AttentionSpec& spec,
              Activations& out) const {
    attention().attend(qkv, angles, spec, out);
  }

  // Starts a step. `plan` and `cache` serve the operations below until the next call.
  virtual void begin_step(const StepPlan& plan, KvCache& cache) = 0;

  // out[row] = table[plan.tokens[row]]
  virtual void embed(const Matrix& table, Activations& out) = 0;

  // out = or += matrix(norm(in))
  virtual void linear(const Activations& in, const Norm& norm, const Matrix& matrix, Write write,
                      Activations& out) = 0;

  // out[i] = in[rows[i]]. The rows ascend, and `out` may be `in`.
  virtual void gather(const Activations& in, std::span<const int32_t> rows, Activations& out) = 0;

  // The rows, end to end, in host memory that the caller may change until `from` is next written.
  virtual std::span<float> read(Activations& from) = 0;
};

}  // namespace tokenmill
