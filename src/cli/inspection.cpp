#include "cli/inspection.h"

#include <algorithm>

#include "backend/cpu/cpu_backend.h"
#include "base/error.h"
#include "base/resources.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/gguf/file.h"
#include "engine/kv_budget.h"
#include "engine/model_choice.h"
#include "engine/model_loading.h"
#include "engine/precision.h"
#include "frontend/download.h"
#include "plan/cache_groups.h"

namespace tokenmill {
namespace {

bool has_weights(const ModelConfig& config) {
  std::vector<std::string> names = config.saved_format->weight_files;
  for (const WeightLayout& layout : kWeightLayouts) {
    names.insert(names.end(), {layout.single, layout.index});
  }
  const auto is_there = [&](const std::string& name) { return is_listed(config.folder / name); };
  return gguf::is_gguf(config.folder) || std::ranges::any_of(names, is_there);
}

// A model whose weights are saved in a form that we cannot read is still worth measuring. Only its
// weights show the format of each layer of a quantized model, so they are used if they are here.
Checkpoint describe(const Options& options, const std::filesystem::path& folder,
                    Inspection& found) {
  const std::string& processor = options.frontend.mm_processor_kwargs;
  EngineOptions without_weights = options.engine;
  without_weights.load_format = EngineOptions::LoadFormat::dummy;
  found.config = describe_model(without_weights, folder, processor);
  // Configs that name no type date from when checkpoints were float32.
  if (!found.config.stored_type) found.config.stored_type = FloatType::f32;
  try {
    describe_model(options.engine, folder, processor);
    if (found.config.saved_format && has_weights(found.config)) {
      return open_checkpoint(found.config);
    }
  } catch (const Error& error) {
    found.weights_fault = error.what();
  }
  return dummy_checkpoint(found.config, 0);
}

int fit_context(const EngineOptions& options, const KvBudgetInputs& inputs) {
  if (inputs.model.weights + inputs.model.scratch > inputs.memory_limit) return 0;
  if (inputs.page_bytes == 0) return inputs.wanted_length;
  EngineOptions shrinking = options;
  shrinking.max_model_len = EngineOptions::kFitMemory;
  try {
    return choose_kv_budget(shrinking, inputs).max_model_len;
  } catch (const Error&) {
    return 0;
  }
}

void measure_cache(const EngineOptions& options, const StepLimits& limits, const Backend& backend,
                   Inspection& found) {
  found.kv_format = choose_precision(options).kv_format.value_or(backend.native_kv_format());
  const int page_tokens = page_tokens_for(options);
  const CacheSpec cache{found.footprint.cache_shape, found.kv_format, page_tokens};
  found.kv_token_bytes = cache_bytes(backend, cache, page_tokens) / page_tokens;
  found.kv_context_bytes = cache_bytes(backend, cache, found.context);

  KvBudgetInputs inputs{.memory_limit = found.usable_memory,
                        .model = found.footprint.memory,
                        .page_bytes = found.kv_token_bytes > 0 ? backend.page_bytes(cache) : 0,
                        .scheduler = {.page_tokens = page_tokens, .max_step_rows = limits.rows},
                        .wanted_length = found.context};
  inputs.scheduler.windows.clear();
  for (const CacheGroup& group : cache_groups(cache.shape)) {
    inputs.scheduler.windows.push_back(group.window);
  }
  found.context_that_fits = fit_context(options, inputs);
}

}  // namespace

Inspection inspect_model(const Options& options) {
  Inspection found;
  found.usable_memory = usable_memory(options.process.system_root);
  ModelSource source = open_source(options.source, options.source.model, options.source.revision);
  const Checkpoint checkpoint = describe(options, source.preview(), found);
  const Precision precision = choose_precision(options.engine);
  const StepLimits limits = choose_limits(options.engine, found.config);
  found.context = limits.positions;

  ThreadPool pool(1);
  const CpuBackendOptions measuring{.isa = options.engine.isa,
                                    .allow_bf16_inputs = precision.allow_bf16_inputs,
                                    .measure_only = true};
  const auto measure = [&](std::optional<WeightFormat> quantization, Backend& backend) {
    return measure_model(found.config, checkpoint, backend,
                         {quantization, precision.narrow_to, limits});
  };
  const auto backend = make_cpu_backend(pool, measuring);
  found.footprint = measure(precision.quantization, *backend);
  measure_cache(options.engine, limits, *backend, found);
  if (is_quantized(found.config)) return found;
  for (const WeightFormat format : {WeightFormat::int8, WeightFormat::mxfp6, WeightFormat::int4}) {
    if (format == precision.quantization) continue;
    found.alternatives.push_back(
        {format, measure(format, *make_cpu_backend(pool, measuring)).memory.weights});
  }
  return found;
}

}  // namespace tokenmill
