#pragma once

#include <memory>
#include <optional>
#include <string>

#include "models/decoder_shape.h"

namespace tokenmill {

// One layer of a decoder. It runs in two halves, so that the caller may drop rows once their keys
// and values are cached.
class DecoderLayer {
 public:
  // One serves every layer.
  struct Scratch {
    Scratch(Backend& backend, const DecoderShape& shape, int rows, const Shard& shard);

    std::unique_ptr<Activations> heads;  // What passes from the first half to the second.
    Shares head_columns;                 // If set, `heads` is this rank's part of `all_heads`.
    std::unique_ptr<Activations> all_heads;
    std::unique_ptr<Activations> qkv;
    std::optional<LatentAttention::Scratch> latent;
    std::unique_ptr<Activations> inner;
    std::unique_ptr<Activations> block_output;
  };

  // `name` ends in a dot.
  DecoderLayer(WeightLoader& loader, const std::string& name, const DecoderShape& shape, int index,
               int max_rows, const Shard& shard);

  const LayerTraits& traits() const { return traits_; }
  void add_to_cache(CacheShape& cache) const;

  // scratch.heads = attention(norm(hidden))
  void attend(const Activations& hidden, const Activations* angles, Scratch& scratch) const;
  // Adds the attention's output to `hidden`, and then the MLP's.
  void finish(Activations& hidden, Scratch& scratch) const;

 private:
  void load_attention(WeightLoader& loader, const std::string& name, const DecoderShape& shape,
                      int index);
  void load_mlp(WeightLoader& loader, const std::string& name, const DecoderShape& shape,
                int max_rows);
  template <class Block>
  void add_block(const Block& block, const NormLayer& output_norm, Activations& hidden,
                 Scratch& scratch) const;

  Backend& backend_;
  Shard shard_;
  LayerTraits traits_;
  Write residual_;

  NormLayer attention_norm_;
  std::optional<Attention> attention_;     // Either this,
  std::optional<LatentAttention> latent_;  // or this.
  NormLayer attention_output_norm_;

  NormLayer mlp_norm_;
  std::optional<Mlp> mlp_;          // Either this,
  std::optional<Experts> experts_;  // or this.
  NormLayer mlp_output_norm_;
};

}  // namespace tokenmill
