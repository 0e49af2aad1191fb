#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "layers/adapters.h"
#include "layers/position_embedding.h"
#include "models/blueprint.h"
#include "models/decoder_layer.h"
#include "models/model.h"

namespace tokenmill {

// Runs any DecoderShape, or the loader's shard of one. A model that takes images, or has another
// head, derives from it.
class Decoder : public Model {
 public:
  Decoder(const DecoderShape& shape, WeightLoader& loader, const StepLimits& limits);

  int vocab_size() const override { return vocab_size_; }
  int state_width() const override { return hidden_width_; }
  const CacheShape& cache_shape() const override { return cache_shape_; }

  void forward(const StepPlan& plan, KvCache& cache) override;
  void take_back(const StepPlan& plan) override;
  std::span<float> logits(int first, int count) override;
  std::span<float> states(int first, int count) override;

  void load_adapter(int32_t id, const std::filesystem::path& folder, int max_rank) override;
  void unload_adapter(int32_t id) override;

 protected:
  // Writes each row's input. The step has begun.
  virtual void embed(const StepPlan& plan, Activations& hidden);

  // What states() reads, still in the back end.
  Activations& final_states(int first, int count);

  Backend& backend() const { return backend_; }

 private:
  void load_vocabulary(const DecoderShape& shape, const std::string& prefix, WeightLoader& loader);
  void load_layers(const DecoderShape& shape, const std::string& prefix, WeightLoader& loader,
                   int max_rows);
  void prepare_adapters(const DecoderShape& shape, const std::string& prefix,
                        std::span<const LinearModule> modules, int max_rows);
  void make_activations(const DecoderShape& shape, const StepLimits& limits);
  void take_inputs(const StepPlan& plan);
  const Activations* angles_for(const LayerTraits& layer) const;
  Activations& slice(int first, int count);

  Backend& backend_;
  Shard shard_;
  int vocab_size_;
  int hidden_width_;
  Write embedding_write_;
  Write logit_write_;
  CacheShape cache_shape_;

  std::unique_ptr<Matrix> embedding_;
  std::optional<PositionEmbedding> positions_;
  std::vector<DecoderLayer> layers_;
  NormLayer final_norm_;
  std::unique_ptr<Matrix> head_;  // Null if the embedding serves as the head.
  std::unique_ptr<Adapters> adapters_;

  std::unique_ptr<Activations> hidden_;  // The residual stream.
  std::optional<RotaryAngles> angles_;
  std::optional<RotaryAngles> sliding_angles_;
  std::unique_ptr<DecoderLayer::Scratch> scratch_;
  std::unique_ptr<Activations> slice_;  // The rows of hidden_ that are being read.
  std::unique_ptr<Activations> logits_;
  std::vector<int32_t> row_numbers_;  // 0, 1, 2...
  std::vector<int32_t> kept_rows_;    // The last step's logit_rows.
};

// Loads a plain Decoder.
Blueprint decoder_blueprint(const DecoderShape& shape);

}  // namespace tokenmill
