#include <algorithm>

#include "base/error.h"
#include "models/decoder.h"
#include "models/pooling/families.h"
#include "models/pooling/head.h"

namespace tokenmill {
namespace {

class PooledDecoder final : public Decoder {
 public:
  PooledDecoder(const DecoderShape& shape, const PoolingRecipe& recipe, WeightLoader& loader,
                const StepLimits& limits)
      : Decoder(shape, loader, limits), head_(backend(), shape.hidden_width, kLogitSliceRows) {
    if (recipe.task == ModelTask::classify) {
      head_.add(loader, {"score", static_cast<int>(recipe.rules.labels.size())},
                loader.checkpoint().contains("score.bias"), Activation::none);
    } else {
      loader.checkpoint().discard_prefix("score.");
    }
    for (const DenseModule& module : recipe.dense) head_.add(loader, module);
  }

  int state_width() const override { return head_.width(); }

  std::span<float> states(int first, int count) override {
    if (count == 0) return {};
    return backend().read(head_.run(final_states(first, count)));
  }

 private:
  PoolingHead head_;
};

PooledRows rows_to_pool(const ModelFiles& files, const PoolingRecipe& recipe) {
  if (recipe.modes == std::vector{PoolingMode::last}) return PooledRows::last;
  if (recipe.modes == std::vector{PoolingMode::all}) return PooledRows::all;
  // The engine averages after the head, which gives the same only if the head is linear.
  const auto is_linear = [](const DenseModule& module) {
    return module.activation == Activation::none;
  };
  if (recipe.modes == std::vector{PoolingMode::mean} &&
      std::ranges::all_of(recipe.dense, is_linear)) {
    return PooledRows::mean;
  }
  throw Error(
      "{}: its pooling is not supported for a decoder. The last token is, and so is the "
      "mean if no activation follows it",
      files.folder.string());
}

}  // namespace

Blueprint describe_pooled_decoder(const ModelFiles& files, DecoderShape shape) {
  PoolingRecipe recipe = read_pooling_recipe(files, PoolingMode::last);
  recipe.rules.rows = rows_to_pool(files, recipe);
  shape.has_head = false;
  Blueprint blueprint = decoder_blueprint(shape);
  recipe.apply_to(blueprint.outline);
  blueprint.load = [=](WeightLoader& loader, const StepLimits& limits) -> std::unique_ptr<Model> {
    return std::make_unique<PooledDecoder>(shape, recipe, loader, limits);
  };
  return blueprint;
}

}  // namespace tokenmill
