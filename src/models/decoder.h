#pragma once

#include <memory>
#include <vector>

#include "models/blueprint.h"
#include "models/decoder_shape.h"
#include "models/model.h"

namespace tokenmill {

class DecoderLayer;

// Runs any DecoderShape. A model that takes images, or has another head, derives from it.
class Decoder : public Model {
 public:
  Decoder(const DecoderShape& shape, WeightLoader& loader, const StepLimits& limits);
  ~Decoder() override;

  int vocab_size() const override { return vocab_size_; }
  int state_width() const override { return hidden_width_; }
  const CacheShape& cache_shape() const override { return cache_shape_; }

  void forward(const StepPlan& plan, KvCache& cache) override;
  std::span<float> logits(int first, int count) override;

 protected:
  // Writes each row's input. The step has begun.
  virtual void embed(const StepPlan& plan, Activations& hidden);

  // What states() reads, still in the back end.
  Activations& final_states(int first, int count);

  Backend& backend() const { return backend_; }

 private:
  void load_vocabulary(const DecoderShape& shape, const std::string& prefix, WeightLoader& loader);
  void load_layers(const DecoderShape& shape, const std::string& prefix, WeightLoader& loader);
  void make_activations(const DecoderShape& shape, int rows);
  const Activations& slice(int first, int count);

  Backend& backend_;
  int vocab_size_;
  int hidden_width_;
  CacheShape cache_shape_;

  std::unique_ptr<Vector> frequencies_;
  float rotary_scale_;
  std::unique_ptr<Matrix> embedding_;
  std::unique_ptr<Matrix> head_;  // Null if the embedding serves as the head.
  std::vector<DecoderLayer> layers_;
  RmsNorm final_norm_;

  std::unique_ptr<Activations> hidden_;  // The residual stream.
  std::unique_ptr<Activations> angles_;
  std::unique_ptr<Activations> qkv_;
  std::unique_ptr<Activations> heads_;
  std::unique_ptr<Activations> inner_;
  std::unique_ptr<Activations> slice_;  // The rows of hidden_ that are being read.
  std::unique_ptr<Activations> logits_;
  std::vector<int32_t> row_numbers_;  // 0, 1, 2...
  int kept_rows_ = 0;
};

// Loads a plain Decoder. `config` is the part of config.json that `shape` was read from.
Blueprint decoder_blueprint(const Config& config, const DecoderShape& shape);

}  // namespace tokenmill
