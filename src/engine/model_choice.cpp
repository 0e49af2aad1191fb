#include "engine/model_choice.h"

#include <algorithm>

#include "base/error.h"
#include "checkpoint/gguf/file.h"
#include "engine/precision.h"

namespace tokenmill {
namespace {

// The kernels are at full speed well before this. More rows would only cost scratch memory.
constexpr int kUsefulStepRows = 512;

std::optional<ModelTask> task_of(const EngineOptions& options) {
  const bool generates = options.runner == EngineOptions::Runner::generate;
  const bool embeds = options.convert == EngineOptions::Convert::embed;
  if (!embeds && options.convert != EngineOptions::Convert::classify) {
    return generates ? std::optional(ModelTask::generate) : std::nullopt;
  }
  if (generates) throw Error("--convert makes a pooling model: drop it, or --runner generate");
  return embeds ? ModelTask::embed : ModelTask::classify;
}

std::optional<std::string> pooling_type_of(const EngineOptions::Pooler& pooler) {
  if (!pooler.type) return std::nullopt;
  switch (*pooler.type) {
    using enum EngineOptions::Pooler::Type;
    case cls:
      return "CLS";
    case mean:
      return "MEAN";
    case all:
      return "ALL";
    case last:
      break;
  }
  return "LAST";
}

bool reads_weights(const EngineOptions& options) {
  return options.load_format != EngineOptions::LoadFormat::dummy;
}

void check_load_format(const EngineOptions& options, const std::filesystem::path& model) {
  using Format = EngineOptions::LoadFormat;
  const bool is_gguf = gguf::is_gguf(model);
  if (options.load_format == Format::gguf && !is_gguf) {
    throw Error("--load-format gguf needs a GGUF file, or a name such as owner/model:Q4_K_M");
  }
  if (is_gguf &&
      (options.load_format == Format::safetensors || options.load_format == Format::pt)) {
    throw Error("{} is a GGUF file: drop --load-format", model.string());
  }
}

}  // namespace

ModelConfig describe_model(const EngineOptions& options, const std::filesystem::path& folder,
                           const std::string& processor_overrides) {
  check_load_format(options, folder);
  ModelUse use{.task = task_of(options),
               .processor_overrides = processor_overrides,
               .pooling_type = pooling_type_of(options.pooler),
               .reads_weights = reads_weights(options)};
  ModelConfig model = read_model_config(folder, options.hf_overrides, use);
  if (options.runner == EngineOptions::Runner::pooling && model.task == ModelTask::generate) {
    use.task = ModelTask::embed;
    model = read_model_config(folder, options.hf_overrides, use);
  }
  check_quantization(options.quantization, model);
  choose_limits(options, model);
  return model;
}

ModelConfig describe_draft(const EngineOptions& options, const ModelConfig& target,
                           const std::filesystem::path& folder) {
  if (target.task != ModelTask::generate) {
    throw Error("--speculative-config: a pooling model has no use for a draft model");
  }
  ModelConfig draft = read_model_config(
      folder, "{}", {.task = ModelTask::generate, .reads_weights = reads_weights(options)});
  if (draft.vocab_size == target.vocab_size) return draft;
  throw Error(
      "--speculative-config: the draft model must share the model's vocabulary, but its vocab_size "
      "is {} instead of {}",
      draft.vocab_size, target.vocab_size);
}

ModelChoice describe_models(const EngineOptions& options, const std::filesystem::path& folder) {
  ModelChoice choice{describe_model(options, folder)};
  if (options.speculation.method == EngineOptions::Speculation::Method::draft_model) {
    choice.draft = describe_draft(options, choice.target, options.speculation.model);
  }
  return choice;
}

StepLimits choose_limits(const EngineOptions& options, const ModelConfig& model) {
  const bool fits_memory = options.max_model_len == EngineOptions::kFitMemory;
  const int length = choose_max_length(model, fits_memory ? std::nullopt : options.max_model_len,
                                       options.allow_long_max_model_len);
  const int useful = std::max(kUsefulStepRows, options.max_num_seqs);
  const int rows = std::min(options.max_num_batched_tokens.value_or(useful), useful);
  return {.rows = model.causal ? rows : std::max(rows, length), .positions = length};
}

}  // namespace tokenmill
