#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "models/pooling/pooling_rules.h"

namespace tokenmill {

class ImageProcessor;

enum class ModelTask { generate, embed, classify };

// What is known of a model before any weights are read.
struct ModelOutline {
  ModelTask task = ModelTask::generate;
  int vocab_size = 0;
  int max_length = 0;  // The trained length, which is the default for prompt plus output.
  // Set for learned positions, which end where their table does.
  std::optional<int> position_limit;
  bool causal = true;    // If not, a sequence must run whole, in one step.
  PoolingRules pooling;  // Unless the task is to generate.
  std::shared_ptr<const ImageProcessor> image_processor;  // Null unless the model takes images.

  int layers = 0;
  int hidden_width = 0;
  int query_heads = 0;
  int kv_heads = 0;
  std::optional<int> sliding_window;  // Set if any layer has one.
  int experts = 0;
  int experts_per_token = 0;
  uint64_t idle_parameters = 0;  // In the experts that a token does not take.
};

}  // namespace tokenmill
