#include "frontend/pooler.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/error.h"

namespace tokenmill {
namespace {

// Each takes some 40 bytes while the reply is written.
constexpr int64_t kMaxValues = int64_t{32} << 20;

double dot(std::span<const float> left, std::span<const float> right) {
  return std::inner_product(left.begin(), left.end(), right.begin(), 0.0);
}

void scale(std::span<float> values, double factor) {
  for (float& value : values) value = static_cast<float>(value * factor);
}

// PyTorch's floor, which leaves a vector of zeros as it is.
double length(std::span<const float> values) {
  return std::max(std::sqrt(dot(values, values)), 1e-12);
}

void softmax(std::span<float> values) {
  const float largest = std::ranges::max(values);
  for (float& value : values) value = std::exp(value - largest);
  scale(values, 1 / std::accumulate(values.begin(), values.end(), 0.0));
}

void sigmoid(std::span<float> values) {
  for (float& value : values) value = 1 / (1 + std::exp(-value));
}

std::vector<std::vector<float>> cosines(const PoolingRequest& request,
                                        const std::vector<std::vector<float>>& vectors) {
  std::vector<std::vector<float>> scores;
  scores.reserve(request.pairs.size());
  for (const auto& [left, right] : request.pairs) {
    const double lengths = length(vectors[left]) * length(vectors[right]);
    scores.push_back({static_cast<float>(dot(vectors[left], vectors[right]) / lengths)});
  }
  return scores;
}

int64_t count_tokens(const PoolingRequest& request) {
  int64_t tokens = 0;
  for (const Prompt& prompt : request.prompts) tokens += std::ssize(prompt.tokens);
  return tokens;
}

}  // namespace

Pooler::Pooler(PoolingConfig config, const EngineOptions::Pooler& defaults)
    : config_(std::move(config)), defaults_(defaults) {
  if (defaults.dimensions) check_dimensions(*defaults.dimensions);
}

void Pooler::check_task(PoolingTask task) const {
  const auto refuse_if = [](bool is_unfit, const char* reason) {
    if (is_unfit) throw InvalidRequest("model", "The model does not support this API: {}.", reason);
  };
  refuse_if(task != PoolingTask::any && keeps_tokens(),
            "its pooling_type is ALL, so only /pooling serves it");
  refuse_if(task == PoolingTask::embed && classifies(), "it is a classifier, with no embeddings");
  refuse_if(task == PoolingTask::classify && !classifies(),
            "it is an embedding model, with no labels");
  refuse_if(task == PoolingTask::score && labels().size() > 1,
            "it has several labels, and a score needs one");
}

void Pooler::check(const PoolingRequest& request) const {
  check_task(request.task);
  if (request.dimensions) check_dimensions(*request.dimensions);
  const int64_t vectors = keeps_tokens() ? count_tokens(request) : std::ssize(request.prompts);
  if (request.prompts.size() == 1 || vectors * config_.width <= kMaxValues) return;
  throw InvalidRequest(request.field,
                       "The reply would hold {} values, and the limit is {}. Please split the "
                       "request.",
                       vectors * config_.width, kMaxValues);
}

PoolingResult Pooler::finish(const PoolingRequest& request,
                             std::vector<std::vector<float>> states) const {
  const size_t full_width = config_.width;
  const size_t width = request.dimensions.value_or(defaults_.dimensions.value_or(config_.width));
  for (std::vector<float>& values : states) {
    const size_t vectors = values.size() / full_width;
    for (size_t i = 0; i < vectors; ++i) {
      const std::span<float> kept = std::span(values).subspan(i * width, width);
      if (i > 0 && width < full_width) std::copy_n(&values[i * full_width], width, kept.begin());
      finish_vector(request, kept);
    }
    values.resize(vectors * width);
  }
  if (request.pairs.empty()) return {std::move(states), width, count_tokens(request)};
  return {cosines(request, states), 1, count_tokens(request)};
}

void Pooler::check_dimensions(int dimensions) const {
  if (dimensions == config_.width) return;
  if (!config_.is_matryoshka || classifies()) {
    throw InvalidRequest("dimensions",
                         "'dimensions' must be {}: the model does not support matryoshka "
                         "representation, so shorter vectors would be poor. If it does, start the "
                         "server with --hf-overrides '{{\"is_matryoshka\": true}}'.",
                         config_.width);
  }
  const std::vector<int>& sizes = config_.matryoshka_dimensions;
  if (!sizes.empty() && std::ranges::count(sizes, dimensions) == 0) {
    throw InvalidRequest("dimensions", "'dimensions' must be one of {}, got {}.",
                         fmt::join(sizes, ", "), dimensions);
  }
  if (dimensions < 1 || dimensions > config_.width) {
    throw InvalidRequest("dimensions", "'dimensions' must be from 1 to {}, got {}.", config_.width,
                         dimensions);
  }
}

void Pooler::finish_vector(const PoolingRequest& request, std::span<float> values) const {
  if (!classifies()) {
    const bool normalizes =
        request.normalize.value_or(defaults_.normalize.value_or(config_.normalizes));
    if (normalizes) scale(values, 1 / length(values));
  } else if (request.activation.value_or(defaults_.activation.value_or(true))) {
    if (config_.activation == ScoreActivation::softmax) softmax(values);
    if (config_.activation == ScoreActivation::sigmoid) sigmoid(values);
  }
}

}  // namespace tokenmill
