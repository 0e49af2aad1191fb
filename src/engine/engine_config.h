#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include "sampling/logprobs.h"
#include "scheduler/scheduler_config.h"

namespace tokenmill {

struct SpeculationConfig {
  int max_tokens = 0;                                   // Of one draft. 0 without speculation.
  int max_sequences = std::numeric_limits<int>::max();  // With more running, there are no drafts.
  int max_length = std::numeric_limits<int>::max();     // Of a sequence with its draft.
  bool adaptive = true;                                 // See LengthPolicy.
};

// Which of a pooling model's rows make a request's result.
enum class PooledRows { last, mean, all };

struct PoolingConfig {
  int width = 0;  // Of the model's states.
  PooledRows rows = PooledRows::last;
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
};

}  // namespace tokenmill
