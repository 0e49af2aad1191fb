#pragma once

#include <array>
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
  // For encoders, which keep nothing: each row attends to all of its span, and every layer uses
  // the room of one. Plans have no page tables; a span takes the pages from first_span_page().
  bool bidirectional = false;

  // bfloat16 and mxint8 are too coarse for keys with outliers, which are kept as float16.
  KvFormat key_format(int layer) const {
    for (const int listed : shape.layers_with_key_outliers) {
      if (listed == layer && format != KvFormat::f32) return KvFormat::f16;
    }
    return format;
  }
};

// In a bidirectional cache. No two spans overlap, as each needs at most one page that is not full.
constexpr PageId first_span_page(const CacheSpec& spec, int first_row, int spans_before) {
  return first_row / spec.page_tokens + spans_before;
}

struct RotarySpec {
  const Vector* frequencies = nullptr;
  float scale = 1;
  // How many frequencies, in order, follow each axis of the plan's rotary positions. Any that are
  // left follow the first.
  std::array<int, 3> axis_pairs = {};

  int axis_of(int pair) const {
    for (int axis = 0; axis < 3; pair -= axis_pairs[axis++]) {
      if (pair < axis_pairs[axis]) return axis;
    }
    return 0;
  }
};

// Which of the rotated channels turn together: i and i + width / 2, or 2i and 2i + 1.
enum class RotaryPairs { halves, neighbours };

struct AttentionSpec {
  int layer = 0;
  float scale = 1;  // Multiplies query . key.
  Norm query_norm;  // RMS, per head, before rotation.
  Norm key_norm;
  // From rotary_angles(), or null. As many of a head's first channels as it is wide are rotated.
  const Activations* angles = nullptr;
  RotaryPairs pairs = RotaryPairs::halves;
  float soft_cap = 0;  // If set, scores become soft_cap * tanh(score / soft_cap).
};

// A latent query or key has a latent part, which a norm applies to, and a part that is rotated.
struct LatentRows {
  const Activations& latent_queries;  // [head][latent part]
  const Activations& rotary_queries;  // [head][rotary part]
  const Activations& keys;            // Both parts of the one key.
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

  // Makes the plan's page copies. Backend::begin_step() calls this.
  virtual void begin_step(const StepPlan& plan, KvCache& cache) = 0;

  // out[row] = scale * (cos(position * frequencies), sin(position * frequencies))
  virtual void rotary_angles(const RotarySpec& spec, Activations& out) = 0;

  // A row of `qkv` holds its query heads, key heads and value heads. Queries and keys are
  // normalized, then rotated. All rows' keys and values are cached first, so a sequence may read
  // pages that another fills in the same step. Then each row attends to the cached positions from
  // first_visible() to its own.
  virtual void attend(const Activations& qkv, const AttentionSpec& spec, Activations& out) = 0;

  // Likewise for a latent cache. A row of `out` is [head][latent part].
  virtual void attend_latent(const LatentRows& in, const AttentionSpec& spec, Activations& out) = 0;
};

}  // namespace tokenmill
