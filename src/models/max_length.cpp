#include "models/max_length.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "models/registry.h"

namespace tokenmill {
namespace {

constexpr int kLengthIfUnstated = 2048;

}  // namespace

int read_stated_length(const Config& config) {
  std::optional<int> least;
  for (const char* key : {"max_position_embeddings", "n_positions", "max_seq_len", "seq_length"}) {
    if (!config.find<int>(key)) continue;
    const int length = config.positive<int>(key);
    least = std::min(length, least.value_or(length));
  }
  return least.value_or(kLengthIfUnstated);
}

int derive_max_length(int stated_length, const Rotary& rotary) {
  const double length = rotary.unstretched_length.value_or(stated_length) * rotary.stretch;
  return static_cast<int>(std::clamp<double>(length, 1, std::numeric_limits<int>::max()));
}

int choose_max_length(const ModelConfig& config, std::optional<int> requested,
                      bool allow_untrained) {
  const int length = requested.value_or(config.max_length);
  if (config.position_limit && length > *config.position_limit) {
    throw Error("--max-model-len {} is more than the {} positions that the model has learned",
                length, *config.position_limit);
  }
  if (length > config.max_length && !allow_untrained) {
    throw Error(
        "--max-model-len {} is more than the {} tokens that the model's settings allow; lower "
        "it, or set VLLM_ALLOW_LONG_MAX_MODEL_LEN=1 and expect poor output past that length",
        length, config.max_length);
  }
  return length;
}

}  // namespace tokenmill
