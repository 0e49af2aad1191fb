#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "layers/attention.h"
#include "layers/mlp.h"
#include "layers/norm.h"
#include "layers/rotary.h"
#include "models/decoder_shape.h"
#include "models/vision/patches.h"

namespace tokenmill {

// Where a checkpoint keeps a tower's modules.
struct TowerNames {
  Spellings prefixes;

  // After the prefix.
  std::string patches;
  std::string positions;  // Set if they are learned.
  std::string layers;
  std::string final_norm;
  std::string connector;

  // Within a layer.
  std::string attention_norm;
  std::string attention;
  std::string mlp_norm;
};

// A vision transformer of pre-norm layers, and the connector that makes each cell of patches one
// row of features for the decoder.
struct TowerShape {
  PatchShape patches;
  bool patch_bias = false;
  int max_cells = 0;      // Of one tile.
  int position_side = 0;  // Learned positions form a square of this many patches each way.
  std::optional<Rotary> rotary;

  int width = 0;
  int layers = 0;
  std::vector<int> full_layers;  // If there are windows, the layers that see past them.
  NormShape norm;
  AttentionShape attention;
  MlpShape mlp;

  int feature_width = 0;
  std::optional<MlpShape> connector;  // Without it, the connector is one linear map.
  TowerNames names;
};

// Reads `heads_key` and the other sizes that both kinds of tower name alike.
TowerShape read_tower_sizes(const Config& vision, std::string_view heads_key,
                            std::string_view layers_key);

class VisionTower {
 public:
  // It keeps the checkpoint's precision: a tower is not what limits decoding, and its inputs have
  // outliers that 8 bits serve badly.
  VisionTower(const TowerShape& shape, WeightLoader& loader);

  int feature_width() const { return shape_.feature_width; }
  int cells_per_tile(const ImageInput& image) const;

  // A row of features for each cell, in reading order. This is a step of its own in the back end.
  std::vector<float> encode(const ImageInput& image, int tile);

 private:
  struct Layer {
    NormLayer attention_norm;
    Attention attention;
    NormLayer mlp_norm;
    Mlp mlp;
  };

  WeightFormat load_patches(WeightLoader& loader, const std::string& prefix);
  void load_layers(WeightLoader& loader, const std::string& prefix);
  void load_connector(WeightLoader& loader, const std::string& prefix);
  void make_activations(KvFormat format);

  void embed(const ImageInput& image, int tile, const PatchOrder& order);
  void run_layers(const PatchOrder& order);
  std::vector<float> connect(const PatchOrder& order);

  Backend& backend_;
  TowerShape shape_;

  std::unique_ptr<Matrix> patch_embedding_;
  std::unique_ptr<Matrix> position_embedding_;
  std::vector<Layer> layers_;
  NormLayer final_norm_;
  std::optional<Mlp> connector_;
  std::unique_ptr<Matrix> projection_;  // Null if there is a connector_.

  std::unique_ptr<KvCache> cache_;
  std::optional<RotaryAngles> angles_;
  std::unique_ptr<Activations> patches_;
  std::unique_ptr<Activations> hidden_;
  std::unique_ptr<Activations> qkv_;
  std::unique_ptr<Activations> heads_;
  std::unique_ptr<Activations> inner_;
  std::unique_ptr<Activations> cells_;
  std::unique_ptr<Activations> connector_inner_;
  std::unique_ptr<Activations> features_;
};

}  // namespace tokenmill
