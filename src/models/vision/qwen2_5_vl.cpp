#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "base/log.h"
#include "models/families.h"
#include "models/families/common_keys.h"
#include "models/vision/families.h"
#include "models/vision/processor_settings.h"
#include "models/vision/vision_model.h"

namespace tokenmill {
namespace {

constexpr int kLargestAspect = 200;
// The published models allow 16,384 cells. Attention over so many would hold the engine for many
// minutes and take 4 GB, so the operator has to ask for more than this.
constexpr int kDefaultCellLimit = 4096;

struct Sizing {
  int cell_pixels;
  double least_area;
  double largest_area;
  ResizeFilter filter;

  // Rounding up may add a row and a column to the narrowest image.
  int max_cells() const {
    const double cells = std::max(least_area, largest_area) / cell_pixels / cell_pixels;
    return static_cast<int>(cells + 2 + std::sqrt(cells * kLargestAspect) +
                            std::sqrt(cells / kLargestAspect));
  }
};

// Keeps the image whole, at the nearest size in cells whose area is within bounds.
class GridProcessor final : public ImageProcessor {
 public:
  GridProcessor(TokenId placeholder, const Sizing& sizing)
      : ImageProcessor(placeholder), sizing_(sizing) {}

 private:
  ImageInput prepare(const Image& image, const EncodeText& /*encode*/) const override {
    const auto [shorter, longer] = std::minmax(image.width, image.height);
    if (longer > int64_t{shorter} * kLargestAspect) {
      throw InvalidRequest("messages",
                           "an image of {}x{} is more than {} times as long as it is wide",
                           image.width, image.height, kLargestAspect);
    }
    const int columns = cells_along(image.width, image.height);
    const int rows = cells_along(image.height, image.width);
    const int width = columns * sizing_.cell_pixels;
    const int height = rows * sizing_.cell_pixels;
    return {.tiles = 1,
            .tile_width = width,
            .tile_height = height,
            .pixels = resize_image(image, width, height, sizing_.filter).rgb,
            .tokens = std::vector<TokenId>(rows * columns, placeholder()),
            .grid_columns = columns};
  }

  int cells_along(double side, double other) const {
    const double cell = sizing_.cell_pixels;
    // Halves go to the even number, as in Python.
    double cells = std::nearbyint(side / cell);
    const double area = cells * std::nearbyint(other / cell) * cell * cell;
    if (area > sizing_.largest_area) {
      cells = std::floor(side / std::sqrt(side * other / sizing_.largest_area) / cell);
    } else if (area < sizing_.least_area) {
      cells = std::ceil(side * std::sqrt(sizing_.least_area / (side * other)) / cell);
    }
    return std::max(static_cast<int>(cells), 1);
  }

  Sizing sizing_;
};

Sizing read_sizing(const ProcessorSettings& settings, const PatchShape& patches) {
  settings.expect("patch_size", patches.patch_pixels);
  settings.expect("merge_size", patches.cell_patches);
  settings.expect("temporal_patch_size", patches.frames.value_or(1));
  constexpr int kAny = std::numeric_limits<int>::max();
  const int cell = patches.cell_pixels();
  const auto least = settings.size("size", "shortest_edge", kAny, "min_pixels");
  const auto largest = settings.size("size", "longest_edge", kAny, "max_pixels");
  const double limit = 1.0 * kDefaultCellLimit * cell * cell;
  const bool limits = !largest.overridden && largest.value > limit;
  if (limits) {
    log::info(
        "Images are scaled down to {} pixels; max_pixels in --mm-processor-kwargs changes that",
        limit);
  }
  return {cell, 1.0 * least.value, limits ? limit : largest.value, settings.filter()};
}

// Transformers 4 keeps the decoder's keys at the top.
DecoderShape read_text(const Config& config) {
  const Config text = config.section("text_config")
                          .value_or(config)
                          .with_defaults(R"({"rms_norm_eps": 1e-5, "rope_theta": 1e6})");
  DecoderShape shape = read_qwen2(text);
  if (shape.rotary.axis_pairs == std::array<int, 3>{}) {
    text.reject("rope_scaling", "must state mrope_section");
  }
  shape.tied_head |= config.flag("tie_word_embeddings");
  shape.names.prefixes = {"model.", "model.language_model."};
  return shape;
}

// Half of a head's pairs turn with the patch's row, and half with its column.
Rotary read_axial_rotary(const Config& vision, int head_width) {
  if (head_width % 4 != 0) vision.reject("num_heads", "must leave heads a multiple of 4 wide");
  const Config rope = vision.section("rope_parameters").value_or(vision);
  const Rotary axis = make_rotary(rope.positive<double>("rope_theta", 10'000), head_width / 2);
  Rotary both = axis;
  std::ranges::copy(axis.frequencies, std::back_inserter(both.frequencies));
  both.axis_pairs = {0, head_width / 4, head_width / 4};
  return both;
}

TowerShape read_tower(const Config& vision, int feature_width) {
  TowerShape shape = read_tower_sizes(vision, "num_heads", "depth");
  PatchShape& patches = shape.patches;
  patches.cell_patches = read_at_most(vision, "spatial_merge_size", {}, kMostCellPatches);
  patches.frames = read_at_most(vision, "temporal_patch_size", {}, kMostFrames);
  patches.window_cells = vision.positive<int>("window_size") / patches.cell_pixels();
  if (patches.window_cells == 0) vision.reject("window_size", "must cover a merged patch");
  shape.full_layers =
      vision.find<std::vector<int>>("fullatt_block_indexes").value_or(std::vector<int>());
  shape.rotary = read_axial_rotary(vision, shape.attention.head_width);
  shape.norm = {NormKind::rms, 1e-6F};
  shape.attention.names = {{"qkv"}, "proj"};
  shape.feature_width = feature_width;
  shape.connector = {.inner_width = shape.width * patches.patches_per_cell(),
                     .bias = true,
                     .activation = Activation::gelu,
                     .names = {.gate = "", .up = "0", .down = "2"},
                     .output_width = feature_width};
  shape.names = {.prefixes = {"visual.", "model.visual."},
                 .patches = "patch_embed.proj",
                 .layers = "blocks",
                 .final_norm = "merger.ln_q",
                 .connector = "merger.mlp",
                 .attention_norm = "norm1",
                 .attention = "attn",
                 .mlp_norm = "norm2"};
  return shape;
}

}  // namespace

Blueprint describe_qwen2_5_vl(const ModelFiles& files) {
  const Config config = files.config.with_defaults(R"({"image_token_id": 151655})");
  const Config vision = required_section(config, "vision_config").with_defaults(R"({
      "depth": 32, "hidden_size": 3584, "intermediate_size": 3420, "num_heads": 16,
      "patch_size": 14, "spatial_merge_size": 2, "temporal_patch_size": 2, "window_size": 112,
      "fullatt_block_indexes": [7, 15, 23, 31]})");
  const ProcessorSettings settings(files, R"({
      "min_pixels": 3136, "max_pixels": 1003520, "resample": 3,
      "image_mean": [0.48145466, 0.4578275, 0.40821073],
      "image_std": [0.26862954, 0.26130258, 0.27577711]})");

  const DecoderShape text = read_text(config);
  TowerShape tower = read_tower(vision, text.hidden_width);
  const Sizing sizing = read_sizing(settings, tower.patches);
  tower.patches.scale = settings.pixel_scale();
  tower.max_cells = sizing.max_cells();
  const TokenId token = read_image_token(config, "image_token_id", text);
  return vision_blueprint(text, tower, std::make_shared<GridProcessor>(token, sizing));
}

}  // namespace tokenmill
