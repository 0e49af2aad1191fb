#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "backend/epilogue.h"
#include "models/blueprint.h"

namespace tokenmill {

enum class PoolingMode { first, last, max, mean, mean_sqrt_length, weighted_mean, all };

// A sentence-transformers layer after the pooling, with weights of its own.
struct DenseModule {
  std::filesystem::path folder;
  int inputs = 0;
  int outputs = 0;
  bool bias = true;
  Activation activation = Activation::tanh;
};

// The way from a sequence's states to its result, as the model's files and the user describe it.
struct PoolingRecipe {
  ModelTask task = ModelTask::embed;
  std::vector<PoolingMode> modes;  // Their results are laid end to end.
  std::vector<DenseModule> dense;
  std::optional<int> max_length;
  PoolingRules rules;

  // Sets the task and the rules, and shortens the default length to the recipe's.
  void apply_to(ModelOutline& outline) const;
};

// `fallback` is the mode of a model whose files name none. Throws Error for what we cannot follow.
PoolingRecipe read_pooling_recipe(const ModelFiles& files, PoolingMode fallback);

}  // namespace tokenmill
