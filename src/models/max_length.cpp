#include "models/max_length.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "base/log.h"
#include "models/registry.h"

namespace tokenmill {
namespace {

constexpr int kLengthIfUnstated = 2048;

int stated_length(const Config& config) {
  std::optional<int> least;
  for (const char* key : {"max_position_embeddings", "n_positions", "max_seq_len", "seq_length"}) {
    if (!config.find<int>(key)) continue;
    const int length = config.positive<int>(key);
    least = std::min(length, least.value_or(length));
  }
  return least.value_or(kLengthIfUnstated);
}

}  // namespace

int derive_max_length(const Config& config, const DecoderShape& shape) {
  const Rotary& rotary = shape.rotary;
  const double length = rotary.unstretched_length.value_or(stated_length(config)) * rotary.stretch;
  const double limit = shape.sliding_window.value_or(std::numeric_limits<int>::max());
  return static_cast<int>(std::clamp(length, 1.0, limit));
}

int choose_max_length(const ModelConfig& config, std::optional<int> requested,
                      bool allow_untrained) {
  const int length = requested.value_or(config.max_length);
  if (config.sliding_window && length > *config.sliding_window) {
    throw Error(
        "--max-model-len {} is more than the model's sliding window of {} tokens, and attention "
        "past the window is not supported; use --max-model-len {} or less",
        length, *config.sliding_window, config.max_length);
  }
  if (length > config.max_length && !allow_untrained) {
    throw Error(
        "--max-model-len {} is more than the {} tokens that the model's config.json allows; lower "
        "it, or set VLLM_ALLOW_LONG_MAX_MODEL_LEN=1 and expect poor output past that length",
        length, config.max_length);
  }
  if (!requested && length == config.sliding_window) {
    log::info("The context length is limited to the model's sliding window of {} tokens", length);
  }
  return length;
}

}  // namespace tokenmill
