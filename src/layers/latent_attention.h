#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "layers/norm.h"
#include "layers/rotary.h"
#include "layers/weight_loader.h"

namespace tokenmill {

struct LatentShape {
  int heads = 0;
  std::optional<int> query_rank;  // Set if queries are compressed too.
  int latent_width = 0;           // The vector from which every head's key and value follow.
  int content_width = 0;          // Of a head's query and key: the part that is not rotated,
  int rotary_width = 0;           // and the part that is.
  int value_width = 0;
  float scale = 1;    // Multiplies query . key.
  bool bias = false;  // On the two compressions and the output.
  RotaryPairs pairs = RotaryPairs::neighbours;
  Rotary rotary;

  int heads_width() const { return heads * value_width; }
  // With only the heads of one rank. Every rank computes and caches the latent.
  LatentShape of_rank(const Shard& shard) const;
};

// Reads DeepSeek's keys, the rotary's included.
LatentShape read_latent_shape(const Config& config);

// DeepSeek's multi-head latent attention (arXiv:2405.04434), always in its absorbed form: each
// head's query is carried into the latent space, and its result out again. Only the latent and
// one rotary key are cached. It has the same two halves as Attention.
class LatentAttention {
 public:
  // One serves every layer.
  struct Scratch {
    Scratch(Backend& backend, const LatentShape& shape, int rows);

    std::unique_ptr<Activations> compressed_queries;
    std::unique_ptr<Activations> content_queries;
    std::unique_ptr<Activations> rotary_queries;
    std::unique_ptr<Activations> latent_queries;
    std::unique_ptr<Activations> keys;
    std::unique_ptr<Activations> latent_results;
  };

  LatentAttention(WeightLoader& loader, const std::string& name, int layer, int hidden_width,
                  const LatentShape& shape, const Shard& shard = {});

  // Appends this layer to what the model caches.
  void add_to_cache(CacheShape& cache) const;

  // heads = attention(norm(hidden)), which has only this rank's heads.
  void attend(const Activations& hidden, const Norm& norm, const Activations* angles,
              Scratch& scratch, Activations& heads) const;

  // out = or += output(heads), from the heads of all ranks.
  void output(const Activations& heads, const Write& write, Activations& out) const;

 private:
  void load_queries(WeightLoader& loader, const std::string& name, int hidden_width);
  void load_keys_and_values(WeightLoader& loader, const std::string& name, int hidden_width);
  void make_queries(const Activations& hidden, const Norm& norm, Scratch& scratch) const;

  Backend& backend_;
  int layer_;
  LatentShape shape_;  // Of the whole layer.
  Range own_heads_;
  std::unique_ptr<Matrix> compress_queries_;  // Null without a query_rank.
  NormLayer query_norm_;
  std::unique_ptr<Matrix> content_queries_;
  std::unique_ptr<Matrix> rotary_queries_;
  std::unique_ptr<Matrix> keys_;
  NormLayer latent_norm_;
  std::vector<std::unique_ptr<Matrix>> into_latent_;  // One for each head.
  std::vector<std::unique_ptr<Matrix>> out_of_latent_;
  std::unique_ptr<Matrix> output_;
};

}  // namespace tokenmill
