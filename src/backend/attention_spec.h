#pragma once

#include <memory>

#include "backend/handles.h"
#include "backend/norm.h"
#include "plan/cache_shape.h"
#include "plan/step_plan.h"
#include "quant/formats.h"

namespace tokenmill {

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

// The part of a back end that knows positions and caches. Backend's rules hold here too.
class AttentionOps {
 public:
  virtual ~AttentionOps() = default;

  // The 16-bit cache format that is fastest here.
  virtual KvFormat native_kv_format() const = 0;
  virtual size_t page_bytes(const CacheSpec& spec) const = 0;
  virtual std::unique_ptr<KvCache> make_cache(const CacheSpec& spec, int pages,
                                              const StepLimits& limits) = 0;

  // Work space, for Backend::memory_use().
  virtual size_t scratch_bytes() const = 0;

  // Backend::begin_step() calls this.
  virtual void begin_step(const StepPlan& plan, KvCache& cache) = 0;

  // out[row] = scale * (cos(position * frequencies), sin(position * frequencies))
  virtual void rotary_angles(const Vector& frequencies, float scale, Activations& out) = 0;

  // A row of `qkv` holds its query heads, key heads and value heads. Queries and keys are
  // normalized, then rotated, channel i with channel i + head_width / 2. All rows' keys and values
  // are cached first, so a sequence may read pages that another fills in the same step. Then each
  // row attends to the cached positions up to its own.
  virtual void attend(const Activations& qkv, const Activations& angles, const AttentionSpec& spec,
                      Activations& out) = 0;
};

}  // namespace tokenmill
