#include "models/vision/tower.h"

#include <fmt/core.h>

#include <algorithm>

#include "models/families/common_keys.h"

namespace tokenmill {
namespace {

// A step in which the patches attend to each other within spans of these sizes.
StepPlan plan_of(const PatchOrder& order, const std::vector<int>& span_sizes) {
  StepPlan plan{.tokens = std::vector<TokenId>(order.places.size()),
                .rotary_positions = order.places};
  int first_row = 0;
  for (const int size : span_sizes) {
    plan.sequences.push_back({.first_row = first_row, .row_count = size});
    first_row += size;
  }
  return plan;
}

}  // namespace

TowerShape read_tower_sizes(const Config& vision, std::string_view heads_key,
                            std::string_view layers_key) {
  TowerShape shape;
  shape.patches.patch_pixels = read_at_most(vision, "patch_size", {}, kLargestPatchPixels);
  shape.width = read_count(vision, "hidden_size");
  shape.layers = read_count(vision, layers_key);
  shape.attention = read_encoder_heads(vision, shape.width, heads_key);
  shape.mlp = {.inner_width = read_width(vision, "intermediate_size"),
               .bias = true,
               .activation = read_activation(vision, "hidden_act", Activation::silu)};
  return shape;
}

VisionTower::VisionTower(const TowerShape& shape, WeightLoader& loader)
    : backend_(loader.backend()), shape_(shape) {
  const std::string& prefix =
      spelling_in(loader.checkpoint(), "", shape.names.prefixes, shape.names.layers + ".");
  const std::optional<WeightFormat> quantization = loader.set_quantization(std::nullopt);
  const WeightFormat format = load_patches(loader, prefix);
  load_layers(loader, prefix);
  load_connector(loader, prefix);
  loader.set_quantization(quantization);
  make_activations(format == WeightFormat::f32 ? KvFormat::f32 : backend_.native_kv_format());
}

int VisionTower::cells_per_tile(const ImageInput& image) const {
  const int side = shape_.patches.cell_pixels();
  return (image.tile_height / side) * (image.tile_width / side);
}

std::vector<float> VisionTower::encode(const ImageInput& image, int tile) {
  const PatchOrder order(shape_.patches, image);
  backend_.use_adapters({});
  embed(image, tile, order);
  run_layers(order);
  return connect(order);
}

WeightFormat VisionTower::load_patches(WeightLoader& loader, const std::string& prefix) {
  const std::string name = prefix + shape_.names.patches;
  const uint64_t side = shape_.patches.patch_pixels;
  std::vector<uint64_t> kernel = {static_cast<uint64_t>(shape_.width), 3, side, side};
  if (shape_.patches.frames) kernel.insert(kernel.begin() + 2, *shape_.patches.frames);
  Checkpoint& checkpoint = loader.checkpoint();
  MatrixSource source = WeightLoader::unrounded(
      {.parts = {checkpoint.take_matrix(name + ".weight", kernel)}, .name = name});
  if (shape_.patch_bias) source.bias = checkpoint.take_vector(name + ".bias", shape_.width);
  patch_embedding_ = loader.load(source);
  if (const int positions = shape_.position_side * shape_.position_side; positions > 0) {
    position_embedding_ =
        loader.load_table(prefix + shape_.names.positions, positions, shape_.width);
  }
  return source.format;
}

void VisionTower::load_layers(WeightLoader& loader, const std::string& prefix) {
  const TowerNames& names = shape_.names;
  const int width = shape_.width;
  for (int index = 0; index < shape_.layers; ++index) {
    const std::string name = fmt::format("{}{}.{}.", prefix, names.layers, index);
    layers_.push_back({NormLayer(loader, name + names.attention_norm, width, shape_.norm),
                       Attention(loader, name + names.attention, index, width, shape_.attention),
                       NormLayer(loader, name + names.mlp_norm, width, shape_.norm),
                       Mlp(loader, name + "mlp", width, shape_.mlp)});
  }
  final_norm_ = NormLayer(loader, prefix + names.final_norm, width, shape_.norm);
}

void VisionTower::load_connector(WeightLoader& loader, const std::string& prefix) {
  const std::string name = prefix + shape_.names.connector;
  const int cell_width = shape_.width * shape_.patches.patches_per_cell();
  if (shape_.connector) {
    connector_.emplace(loader, name, cell_width, *shape_.connector);
  } else {
    projection_ =
        loader.load(loader.take({{name, shape_.feature_width}}, cell_width, /*biased=*/false));
  }
}

void VisionTower::make_activations(KvFormat format) {
  const PatchShape& patches = shape_.patches;
  const int cells = shape_.max_cells;
  const int rows = cells * patches.patches_per_cell();
  const StepLimits limits{.rows = rows, .positions = rows};
  // The narrowest tile has the most windows.
  const int max_spans = patches.window_cells > 0 ? cells / patches.window_cells + 2 : 1;
  cache_ = make_span_cache(backend_, shape_.attention, format, limits, max_spans);
  if (shape_.rotary) angles_.emplace(backend_, *shape_.rotary, limits);
  patches_ = backend_.make_activations(rows, patches.patch_values());
  hidden_ = backend_.make_activations(rows, shape_.width);
  qkv_ = backend_.make_activations(rows, shape_.attention.qkv_width());
  heads_ = backend_.make_activations(rows, shape_.width);
  inner_ = backend_.make_activations(rows, shape_.mlp.inner_width);
  cells_ = backend_.make_activations(cells, shape_.width * patches.patches_per_cell());
  if (connector_)
    connector_inner_ = backend_.make_activations(cells, shape_.connector->inner_width);
  features_ = backend_.make_activations(cells, shape_.feature_width);
}

void VisionTower::embed(const ImageInput& image, int tile, const PatchOrder& order) {
  backend_.write(cut_patches(shape_.patches, image, tile, order), *patches_);
  backend_.linear(*patches_, Norm{}, *patch_embedding_, Write::replace, *hidden_);
  if (!position_embedding_) return;
  std::vector<int32_t> positions;
  positions.reserve(order.places.size());
  for (const RotaryPosition& place : order.places) {
    positions.push_back(place[1] * shape_.position_side + place[2]);
  }
  backend_.look_up(*position_embedding_, positions, Write::add, *hidden_);
}

void VisionTower::run_layers(const PatchOrder& order) {
  const StepPlan windows = plan_of(order, order.window_sizes);
  const StepPlan whole = plan_of(order, {static_cast<int>(order.places.size())});
  for (int index = 0; index < shape_.layers; ++index) {
    const bool sees_all = std::ranges::count(shape_.full_layers, index) > 0;
    backend_.begin_step(sees_all ? whole : windows, *cache_);
    if (angles_ && index == 0) angles_->update();
    const Layer& layer = layers_[index];
    layer.attention.attend(*hidden_, layer.attention_norm.get(), angles_ ? angles_->get() : nullptr,
                           *qkv_, *heads_);
    layer.attention.output(*heads_, Write::add, *hidden_);
    layer.mlp.run(*hidden_, layer.mlp_norm.get(), *inner_, Write::add, *hidden_);
  }
}

std::vector<float> VisionTower::connect(const PatchOrder& order) {
  backend_.normalize(*hidden_, final_norm_.get(), Write::replace, *hidden_);
  backend_.write(backend_.read(*hidden_), *cells_);
  if (connector_) {
    connector_->run(*cells_, Norm{}, *connector_inner_, Write::replace, *features_);
  } else {
    backend_.linear(*cells_, Norm{}, *projection_, Write::replace, *features_);
  }
  const std::span<const float> rows = backend_.read(*features_);
  const size_t width = shape_.feature_width;
  std::vector<float> features(rows.size());
  for (size_t i = 0; i < order.cells.size(); ++i) {
    std::ranges::copy(rows.subspan(i * width, width), &features[order.cells[i] * width]);
  }
  return features;
}

}  // namespace tokenmill
