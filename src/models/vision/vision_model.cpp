#include "models/vision/vision_model.h"

#include <algorithm>

#include "models/decoder.h"
#include "models/vision/feature_cache.h"

namespace tokenmill {
namespace {

// Within the reserve that the KV budget leaves. It holds 26 of SmolVLM-256M's largest images.
constexpr size_t kFeatureCacheBytes = size_t{64} << 20;

class VisionDecoder final : public Decoder {
 public:
  VisionDecoder(const DecoderShape& text, const TowerShape& tower, WeightLoader& loader,
                const StepLimits& limits)
      : Decoder(text, loader, limits),
        tower_(tower, loader),
        features_(backend().make_activations(limits.rows, tower.feature_width)) {}

  void forward(const StepPlan& plan, KvCache& cache) override {
    runs_.clear();
    rows_.clear();
    for (const ImageSpan& span : plan.images) collect_features(span);
    if (!rows_.empty()) backend().write(rows_, *features_);
    Decoder::forward(plan, cache);
  }

 private:
  // Consecutive rows of the step that take features.
  struct Run {
    int first_row;
    int row_count;
  };

  void embed(const StepPlan& plan, Activations& hidden) override {
    Decoder::embed(plan, hidden);
    int from = 0;
    for (const Run& run : runs_) {
      backend().copy_rows(*features_, from, run.row_count, hidden, run.first_row);
      from += run.row_count;
    }
  }

  // Encodes only the tiles that the span reaches, which keeps a step short.
  void collect_features(const ImageSpan& span) {
    const ImageInput& image = *span.image;
    const int cells = tower_.cells_per_tile(image);
    const size_t width = tower_.feature_width();
    const auto tokens = image.tokens.begin() + span.first_token;
    auto feature = static_cast<int>(std::count(image.tokens.begin(), tokens, image.feature_token));
    for (int i = 0; i < span.row_count; ++i) {
      if (tokens[i] != image.feature_token) continue;
      const int tile = feature / cells;
      const std::span<const float> row =
          cache_.find_or_encode(image, tile, [&] { return tower_.encode(image, tile); })
              .subspan(feature++ % cells * width, width);
      rows_.insert(rows_.end(), row.begin(), row.end());
      add_to_runs(span.first_row + i);
    }
  }

  void add_to_runs(int row) {
    if (runs_.empty() || runs_.back().first_row + runs_.back().row_count != row) {
      runs_.push_back({row, 0});
    }
    ++runs_.back().row_count;
  }

  VisionTower tower_;
  FeatureCache cache_{kFeatureCacheBytes};
  std::vector<Run> runs_;
  std::vector<float> rows_;  // The runs' features, end to end.
  std::unique_ptr<Activations> features_;
};

}  // namespace

Blueprint vision_blueprint(const DecoderShape& text, const TowerShape& tower,
                           std::shared_ptr<const ImageProcessor> processor) {
  Blueprint blueprint = decoder_blueprint(text);
  blueprint.outline.image_processor = std::move(processor);
  blueprint.load = [text, tower](WeightLoader& loader, const StepLimits& limits) {
    // An image with more cells than there are positions never reaches the model.
    TowerShape bounded = tower;
    bounded.max_cells = std::min(tower.max_cells, limits.positions);
    return std::make_unique<VisionDecoder>(text, bounded, loader, limits);
  };
  return blueprint;
}

Config required_section(const Config& config, std::string_view key) {
  const std::optional<Config> section = config.section(key);
  if (!section) config.reject(key, "is missing");
  return *section;
}

TokenId read_image_token(const Config& config, std::string_view key, const DecoderShape& text) {
  const int token = config.positive<int>(key);
  if (token >= text.vocab_size) config.reject_value(key, "less than vocab_size");
  return token;
}

}  // namespace tokenmill
