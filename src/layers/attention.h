#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "layers/norm.h"
#include "layers/weight_loader.h"

namespace tokenmill {

// Modules of the checkpoint, under the layer's name.
struct AttentionNames {
  // Queries, keys and values, or one module that holds them in that order.
  std::vector<std::string> inputs = {"q_proj", "k_proj", "v_proj"};
  std::string output = "o_proj";
};

struct AttentionShape {
  int query_heads = 0;
  int kv_heads = 0;
  int head_width = 0;
  float scale = 1;  // Multiplies query . key.
  bool qkv_bias = false;
  bool output_bias = false;
  std::optional<float> head_norm_epsilon;  // Set if each head's query and key are normalized.
  NormKind head_norm_kind = NormKind::rms;
  float soft_cap = 0;  // Scores approach this bound smoothly, if it is set.
  int window = 0;      // As in CacheShape.
  RotaryPairs pairs = RotaryPairs::halves;
  AttentionNames names;
  bool transposed = false;  // As in Projection.

  int query_width() const { return query_heads * head_width; }
  int kv_width() const { return kv_heads * head_width; }
  int qkv_width() const { return query_width() + 2 * kv_width(); }
  // With only the heads of one rank.
  AttentionShape of_rank(const Shard& shard) const;
};

// Self-attention with grouped queries: causal, unless the step's cache is from make_span_cache().
// It runs in two halves, so that a caller may drop rows once their keys and values are cached.
class Attention {
 public:
  Attention(WeightLoader& loader, const std::string& name, int layer, int hidden_width,
            const AttentionShape& shape, const Shard& shard = {});

  // Appends this layer to what the model caches.
  void add_to_cache(CacheShape& cache) const;

  // heads = attention(norm(hidden)), with `qkv` as scratch. Null `angles` leave out the rotation.
  // Both have only this rank's heads.
  void attend(const Activations& hidden, const Norm& norm, const Activations* angles,
              Activations& qkv, Activations& heads) const;

  // out = or += output(heads), from the heads of all ranks.
  void output(const Activations& heads, const Write& write, Activations& out) const;

 private:
  Backend& backend_;
  int layer_;
  AttentionShape shape_;
  bool has_key_outliers_ = false;
  std::unique_ptr<Matrix> qkv_;
  std::unique_ptr<Matrix> output_;
  NormLayer query_norm_;
  NormLayer key_norm_;
};

// Work space for an encoder, to give to Backend::begin_step() in place of a cache. Each row then
// attends to all of its span, whose first position must be 0. The plan needs no page tables, and
// every layer may use the one cache. A step has at most `max_spans` spans.
std::unique_ptr<KvCache> make_span_cache(Backend& backend, const AttentionShape& shape,
                                         KvFormat format, const StepLimits& limits, int max_spans);

}  // namespace tokenmill
