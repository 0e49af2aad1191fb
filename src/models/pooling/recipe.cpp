#include "models/pooling/recipe.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/error.h"
#include "checkpoint/config_file.h"
#include "models/pooling/families.h"
#include "models/pooling/sentence_transformers.h"

namespace tokenmill {
namespace {

PoolingMode mode_named(const std::string& pooling_type) {
  const std::string name = ascii_lower(pooling_type);
  if (name == "cls") return PoolingMode::first;
  if (name == "last") return PoolingMode::last;
  if (name == "mean") return PoolingMode::mean;
  if (name == "all") return PoolingMode::all;
  throw Error("--pooler-config: pooling_type must be CLS, LAST, MEAN or ALL, not {}", pooling_type);
}

std::vector<std::string> read_labels(const Config& config) {
  std::vector<std::string> labels;
  if (const std::optional<Config> names = config.section("id2label")) {
    while (const auto label = names->find<std::string>(std::to_string(labels.size()))) {
      labels.push_back(*label);
    }
    if (labels.empty()) config.reject("id2label", "has no label 0");
    return labels;
  }
  constexpr int kMostUnnamedLabels = 1 << 20;
  const int count = config.positive<int>("num_labels", 2);
  if (count > kMostUnnamedLabels) config.reject("num_labels", "is too large");
  for (int i = 0; i < count; ++i) labels.push_back(fmt::format("LABEL_{}", i));
  return labels;
}

// Cross-encoders have stated their activation in three places, from version to version.
std::optional<std::string> stated_activation(const ModelFiles& files) {
  if (const auto newest = find_config_file(files.folder / "config_sentence_transformers.json")) {
    if (auto name = newest->find<std::string>("activation_fn")) return name;
  }
  if (const std::optional<Config> section = files.config.section("sentence_transformers")) {
    if (auto name = section->find<std::string>("activation_fn")) return name;
  }
  return files.config.find<std::string>("sbert_ce_default_activation_function");
}

ScoreActivation read_score_activation(const ModelFiles& files, size_t labels) {
  if (const std::optional<std::string> name = stated_activation(files)) {
    if (name->ends_with(".Identity")) return ScoreActivation::none;
    if (name->ends_with(".Sigmoid")) return ScoreActivation::sigmoid;
    if (name->ends_with(".Softmax")) return ScoreActivation::softmax;
    throw Error("{}: the activation {} is not supported (Identity, Sigmoid and Softmax are)",
                files.folder.string(), *name);
  }
  const std::optional<std::string> problem = files.config.find<std::string>("problem_type");
  if (problem == "regression") return ScoreActivation::none;
  const bool independent = labels == 1 || problem == "multi_label_classification";
  return independent ? ScoreActivation::sigmoid : ScoreActivation::softmax;
}

void read_matryoshka(const Config& config, PoolingRules& rules) {
  rules.matryoshka_dimensions =
      config.find<std::vector<int>>("matryoshka_dimensions").value_or(std::vector<int>{});
  rules.is_matryoshka = config.flag("is_matryoshka") || !rules.matryoshka_dimensions.empty();
}

}  // namespace

ModelTask choose_task(const ModelFiles& files) {
  if (files.task) return *files.task;
  if (files.architecture.ends_with("ForSequenceClassification")) return ModelTask::classify;
  const std::string& name = files.architecture;
  // GPT2LMHeadModel and ChatGLMModel generate, whatever their names suggest.
  const bool headless =
      name.ends_with("Model") && !name.ends_with("LMHeadModel") && !name.starts_with("ChatGLM");
  return headless || has_sentence_transformers_files(files.folder) ? ModelTask::embed
                                                                   : ModelTask::generate;
}

void PoolingRecipe::apply_to(ModelOutline& outline) const {
  outline.task = task;
  outline.pooling = rules;
  outline.max_length = std::min(outline.max_length, max_length.value_or(outline.max_length));
}

PoolingRecipe read_pooling_recipe(const ModelFiles& files, PoolingMode fallback) {
  PoolingRecipe recipe = has_sentence_transformers_files(files.folder)
                             ? read_sentence_transformers(files.folder)
                             : PoolingRecipe{.rules = {.normalizes = true}};
  if (choose_task(files) == ModelTask::classify) {
    recipe = {
        .task = ModelTask::classify,
        .max_length = recipe.max_length,
        .rules = {.labels = read_labels(files.config), .lowercases = recipe.rules.lowercases}};
    recipe.rules.activation = read_score_activation(files, recipe.rules.labels.size());
  } else {
    read_matryoshka(files.config, recipe.rules);
  }
  if (recipe.modes.empty()) recipe.modes = {fallback};
  if (files.pooling_type) recipe.modes = {mode_named(*files.pooling_type)};
  if (recipe.modes.front() == PoolingMode::all) recipe.rules.rows = PooledRows::all;
  return recipe;
}

}  // namespace tokenmill
