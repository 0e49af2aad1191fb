#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/rounding.h"
#include "models/families.h"
#include "models/families/common_keys.h"
#include "models/vision/families.h"
#include "models/vision/processor_settings.h"
#include "models/vision/vision_model.h"

namespace tokenmill {
namespace {

constexpr int kLargestEdge = 4096;

struct Tiling {
  int longest_edge;
  int tile_edge;
  bool splits;
  int cells;  // Of a tile.
  ResizeFilter filter;
};

// Scales the image to a fixed longest edge, stretches it to whole tiles, and adds a small view of
// it all. Tags in the prompt tell the model where each tile lies.
class TilingProcessor final : public ImageProcessor {
 public:
  TilingProcessor(TokenId placeholder, const Tiling& tiling)
      : ImageProcessor(placeholder), tiling_(tiling) {}

 private:
  ImageInput prepare(const Image& original, const EncodeText& encode) const override {
    const int edge = tiling_.tile_edge;
    Image image = scaled(original, tiling_.longest_edge, 2);
    if (tiling_.splits) {
      image = scaled(image, round_up(std::max(image.width, image.height), edge), edge);
    }
    ImageInput input{.tile_width = edge, .tile_height = edge};
    std::string breaks;  // Those that precede the next tag.
    if (tiling_.splits && std::max(image.width, image.height) > edge) {
      for (int row = 0; row < image.height / edge; ++row) {
        for (int column = 0; column < image.width / edge; ++column) {
          const std::string tag = fmt::format("{}{}<row_{}_col_{}>", std::exchange(breaks, ""),
                                              kBorder, row + 1, column + 1);
          add_tile(image, row * edge, column * edge, encode(tag), input);
        }
        breaks = "\n";
      }
      breaks = "\n\n";
    }
    add_tile(resize_image(image, edge, edge, tiling_.filter), 0, 0,
             encode(fmt::format("{}{}<global-img>", breaks, kBorder)), input);
    std::ranges::copy(encode(kBorder), std::back_inserter(input.tokens));
    return input;
  }

  // The longer side becomes `longer`. The other keeps its share, rounded up to a multiple.
  Image scaled(const Image& image, int longer, int multiple) const {
    const double aspect = 1.0 * image.width / image.height;
    const bool wide = image.width >= image.height;
    const auto share = static_cast<int>(wide ? longer / aspect : longer * aspect);
    const int shorter = std::max(round_up(share, multiple), 1);
    return resize_image(image, wide ? longer : shorter, wide ? shorter : longer, tiling_.filter);
  }

  void add_tile(const Image& image, int top, int left, const std::vector<TokenId>& tag,
                ImageInput& input) const {
    const int edge = tiling_.tile_edge;
    for (int y = top; y < top + edge; ++y) {
      const auto line = image.rgb.begin() + (ptrdiff_t{y} * image.width + left) * 3;
      input.pixels.insert(input.pixels.end(), line, line + edge * 3);
    }
    ++input.tiles;
    input.tokens.insert(input.tokens.end(), tag.begin(), tag.end());
    input.tokens.insert(input.tokens.end(), tiling_.cells, placeholder());
  }

  static constexpr std::string_view kBorder = "<fake_token_around_image>";

  Tiling tiling_;
};

DecoderShape read_text(const Config& config) {
  const Config text = required_section(config, "text_config");
  const std::string type = text.find<std::string>("model_type").value_or("llama");
  if (type != "llama") text.reject_value("model_type", "\"llama\"");
  DecoderShape shape = read_llama(text);
  shape.tied_head = config.flag("tie_word_embeddings");
  shape.names.prefixes = {"model.text_model."};
  return shape;
}

// SigLIP's encoder. The connector's pixel shuffle is the joining of a cell's patches.
TowerShape read_tower(const Config& config, const Config& vision) {
  TowerShape shape = read_tower_sizes(vision, "num_attention_heads", "num_hidden_layers");
  shape.patch_bias = true;
  shape.position_side =
      read_at_most(vision, "image_size", {}, kLargestEdge) / shape.patches.patch_pixels;
  shape.patches.cell_patches = read_at_most(config, "scale_factor", 2, kMostCellPatches);
  const int cells_across = shape.position_side / shape.patches.cell_patches;
  if (cells_across == 0 || shape.position_side % shape.patches.cell_patches != 0) {
    config.reject("scale_factor", "must divide the patches across a tile");
  }
  shape.max_cells = cells_across * cells_across;
  shape.norm = {NormKind::layer, static_cast<float>(vision.positive<double>("layer_norm_eps"))};
  shape.attention.names.output = "out_proj";
  shape.mlp.names = {.gate = "", .up = "fc1", .down = "fc2"};
  shape.names = {.prefixes = {"model."},
                 .patches = "vision_model.embeddings.patch_embedding",
                 .positions = "vision_model.embeddings.position_embedding",
                 .layers = "vision_model.encoder.layers",
                 .final_norm = "vision_model.post_layernorm",
                 .connector = "connector.modality_projection.proj",
                 .attention_norm = "layer_norm1",
                 .attention = "self_attn",
                 .mlp_norm = "layer_norm2"};
  return shape;
}

}  // namespace

Blueprint describe_idefics3(const ModelFiles& files) {
  const Config config = files.config.with_defaults(R"({"image_token_id": 128257})");
  const Config vision = required_section(config, "vision_config").with_defaults(R"({
      "hidden_size": 1152, "intermediate_size": 3072, "num_hidden_layers": 12,
      "num_attention_heads": 16, "image_size": 224, "patch_size": 32,
      "hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": 1e-6})");
  const ProcessorSettings settings(files, R"({
      "size": {"longest_edge": 1456}, "max_image_size": {"longest_edge": 364},
      "do_image_splitting": true, "resample": 1, "image_mean": 0.5, "image_std": 0.5})");

  const DecoderShape text = read_text(config);
  TowerShape tower = read_tower(config, vision);
  tower.feature_width = text.hidden_width;
  tower.patches.scale = settings.pixel_scale();
  const Tiling tiling{
      .longest_edge = settings.size("size", "longest_edge", kLargestEdge).value,
      .tile_edge = settings.size("max_image_size", "longest_edge", kLargestEdge).value,
      .splits = settings.flag("do_image_splitting"),
      .cells = tower.max_cells,
      .filter = settings.filter()};
  if (tiling.tile_edge / tower.patches.patch_pixels != tower.position_side) {
    vision.reject_value("image_size",
                        fmt::format("the image processor's max_image_size, {}", tiling.tile_edge));
  }
  const TokenId token = read_image_token(config, "image_token_id", text);
  return vision_blueprint(text, tower, std::make_shared<TilingProcessor>(token, tiling));
}

}  // namespace tokenmill
