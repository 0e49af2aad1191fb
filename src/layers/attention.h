#pragma once

#include <memory>
#include <optional>
#include <string>

#include "layers/rms_norm.h"
#include "layers/weight_loader.h"

namespace tokenmill {

struct AttentionShape {
  int query_heads = 0;
  int kv_heads = 0;
  int head_width = 0;
  float scale = 1;  // Multiplies query . key.
  bool qkv_bias = false;
  bool output_bias = false;
  std::optional<float> head_norm_epsilon;  // Set if each head's query and key are normalized.

  int query_width() const { return query_heads * head_width; }
  int kv_width() const { return kv_heads * head_width; }
  int qkv_width() const { return query_width() + 2 * kv_width(); }
};

// Causal self-attention with grouped queries. It runs in two halves, so that a caller may drop rows
// once their keys and values are cached.
class Attention {
 public:
  Attention(WeightLoader& loader, const std::string& name, int layer, int hidden_width,
            const AttentionShape& shape);

  bool has_key_outliers() const { return has_key_outliers_; }

  // heads = attention(norm(hidden)), with `qkv` as scratch.
  void attend(const Activations& hidden, const Norm& norm, const Activations& angles,
              Activations& qkv, Activations& heads) const;

  // hidden += output(heads)
  void add_output(const Activations& heads, Activations& hidden) const;

 private:
  Backend& backend_;
  int layer_;
  float scale_;
  bool has_key_outliers_ = false;
  std::unique_ptr<Matrix> qkv_;
  std::unique_ptr<Matrix> output_;
  RmsNorm query_norm_;
  RmsNorm key_norm_;
};

}  // namespace tokenmill
