#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>

#include "models/pooling/pooling_rules.h"
#include "sampling/logprobs.h"
#include "scheduler/scheduler_config.h"

namespace tokenmill {

class ImageProcessor;

struct SpeculationConfig {
  int max_tokens = 0;                                   // Of one draft. 0 without speculation.
  int max_sequences = std::numeric_limits<int>::max();  // With more running, there are no drafts.
  int max_length = std::numeric_limits<int>::max();     // Of a sequence with its draft.
  bool adaptive = true;                                 // See LengthPolicy.
};

struct PoolingConfig : PoolingRules {
  int width = 0;  // Of the model's states.
};

// The options, resolved against a model and a machine.
struct EngineConfig {
  int vocab_size = 0;     // Rows of the embedding, which may be more than the tokenizer has tokens.
  int max_model_len = 0;  // Prompt plus output.
  int max_logprobs = 20;  // Or kAllLogprobs.
  LogprobsMode logprobs_mode = LogprobsMode::raw_logprobs;
  std::optional<int64_t> seed;  // Makes the seeds of requests that bring none repeatable.
  int row_work = 1024;          // See StepPacer.
  SchedulerConfig scheduler;
  SpeculationConfig speculation;
  std::optional<PoolingConfig> pooling;  // If set, requests get states instead of tokens.
  int max_adapter_rank = 16;
  std::shared_ptr<const ImageProcessor> image_processor;  // Null unless the model takes images.
};

}  // namespace tokenmill
