#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/handles.h"
#include "plan/cache_shape.h"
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

// RMS normalization. Without gains it is skipped.
struct Norm {
  const Vector* gains = nullptr;
  float epsilon = 0;
};

enum class Write { replace, add };

struct CacheSpec {
  CacheShape shape;
  KvFormat format = KvFormat::f16;
  int page_tokens = kPageTokenMultiple;

  // bfloat16 and mxint8 are too coarse for keys with outliers, which are kept as float16.
  KvFormat key_format(int layer) const {
    for (const int listed : shape.layers_with_key_outliers) {
      if (listed == layer && format != KvFormat::f32) return KvFormat::f16;
    }
    return format;
  }
};

struct AttentionSpec {
  int layer = 0;
  float scale = 1;  // Multiplies query . key.
  Norm query_norm;  // Per head, before rotation.
  Norm key_norm;
};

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
  // The 16-bit cache format that is fastest here.
  virtual KvFormat native_kv_format() const = 0;

  // These copy what they need from their arguments.
  virtual std::unique_ptr<Matrix> load_matrix(const MatrixSource& source) = 0;
  virtual std::unique_ptr<Vector> load_vector(std::span<const float> values) = 0;
  virtual std::unique_ptr<Activations> make_activations(int max_rows, int width) = 0;
  // Follows the model's last matrix.
  virtual void finish_loading() {}

  virtual size_t page_bytes(const CacheSpec& spec) const = 0;
  virtual std::unique_ptr<KvCache> make_cache(const CacheSpec& spec, int pages,
                                              const StepLimits& limits) = 0;

  // Starts a step. `plan` and `cache` serve the operations below until the next call.
  virtual void begin_step(const StepPlan& plan, KvCache& cache) = 0;

  // out[row] = table[plan.tokens[row]]
  virtual void embed(const Matrix& table, Activations& out) = 0;

  // out[row] = scale * (cos(position * frequencies), sin(position * frequencies))
  virtual void rotary_angles(const Vector& frequencies, float scale, Activations& out) = 0;

  // out = or += matrix(norm(in))
  virtual void linear(const Activations& in, const Norm& norm, const Matrix& matrix, Write write,
                      Activations& out) = 0;

  // A row of `qkv` holds its query heads, key heads and value heads. Queries and keys are
  // normalized, then rotated, channel i with channel i + head_width / 2. All rows' keys and values
  // are cached first, so a sequence may read pages that another fills in the same step. Then each
  // row attends to the cached positions up to its own.
  virtual void attend(const Activations& qkv, const Activations& angles, const AttentionSpec& spec,
                      Activations& out) = 0;

  // out[i] = in[rows[i]]. The rows ascend, and `out` may be `in`.
  virtual void gather(const Activations& in, std::span<const int32_t> rows, Activations& out) = 0;

  // The rows, end to end, in host memory that the caller may change until `from` is next written.
  virtual std::span<float> read(Activations& from) = 0;
};

}  // namespace tokenmill
