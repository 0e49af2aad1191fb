#include "engine/model_loading.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "backend/cpu/cpu_backend.h"
#include "base/error.h"
#include "base/log.h"
#include "base/rounding.h"
#include "checkpoint/checkpoint.h"
#include "engine/precision.h"
#include "models/footprint.h"

namespace tokenmill {
namespace {

constexpr StepLimits kLeastLimits{.rows = 1, .positions = 1};

class NoCache final : public KvCache {
 public:
  void release(PageId /*page*/) override {}
};

Checkpoint choose_checkpoint(const EngineOptions& options, const ModelConfig& config) {
  check_quantization(options.quantization, config);
  if (options.load_format != EngineOptions::LoadFormat::dummy) return open_checkpoint(config);
  log::warning("--load-format dummy: the weights are random, and the output means nothing");
  return dummy_checkpoint(config, options.seed.value_or(0));
}

std::string label_of(const Shard& shard) {
  if (shard.is_whole()) return "";
  return fmt::format(", rank {} of {}x{}{}", shard.rank(), shard.tensor_size, shard.stages,
                     shard.whole_experts ? " with whole experts" : "");
}

std::optional<WeightCacheOptions> choose_weight_cache(const EngineOptions& options,
                                                      const ModelConfig& config,
                                                      const Checkpoint& checkpoint,
                                                      const Shard& shard) {
  if (options.enforce_eager || options.weight_cache_dir.empty() || checkpoint.is_dummy()) {
    return std::nullopt;
  }
  const Precision precision = choose_precision(options);
  std::string_view format = "as stored";
  if (precision.narrow_to) format = name_of(weight_format_of(*precision.narrow_to));
  if (precision.quantization) format = name_of(*precision.quantization);
  const std::string folder = std::filesystem::weakly_canonical(config.folder).string();
  return WeightCacheOptions{.folder = options.weight_cache_dir,
                            .max_bytes = static_cast<uint64_t>(options.weight_cache_bytes),
                            .label = fmt::format("{}, {}{}", folder, format, label_of(shard)),
                            .source_stamp = checkpoint.stamp()};
}

CpuBackendOptions choose_backend(const EngineOptions& options, const ModelConfig& config,
                                 const Checkpoint& checkpoint, const Shard& shard) {
  return {.isa = options.isa,
          .allow_bf16_inputs = choose_precision(options).allow_bf16_inputs,
          .weight_cache = choose_weight_cache(options, config, checkpoint, shard)};
}

// Finding this out by loading would get the process killed, with no message.
void check_weights_fit(const EngineOptions& options, const ModelConfig& config,
                       const Checkpoint& checkpoint, const Shard& shard, size_t memory_limit,
                       ThreadPool& pool) {
  // Weights at most double as they load.
  if (!checkpoint.is_dummy() && checkpoint.file_bytes() <= memory_limit / 2) return;
  const Precision precision = choose_precision(options);
  const auto counter = make_cpu_backend(pool, {.isa = options.isa, .measure_only = true});
  const LoadOptions least{precision.quantization, precision.narrow_to, kLeastLimits, shard};
  const size_t bytes = measure_model(config, checkpoint, *counter, least).memory.weights;
  if (bytes <= memory_limit) return;
  const bool can_shrink = !is_quantized(config) && precision.quantization != WeightFormat::int4;
  throw Error("the weights need over {}, but this process may use only {}: allow more memory{}",
              describe_bytes(bytes), describe_bytes(memory_limit),
              can_shrink ? ", or use --quantization mxfp6 or int4" : "");
}

}  // namespace

void ModelOnBackend::count_in(KvBudgetInputs& inputs, int pages_each) const {
  inputs.model.weights += backend->memory_use().weights;
  inputs.model.scratch += backend->memory_use().scratch;
  inputs.page_bytes += pages_each * backend->page_bytes(cache);
}

std::unique_ptr<LocalWorker> ModelOnBackend::into_worker(const KvBudget& budget,
                                                         int pages_each) && {
  limits.positions = std::min(limits.positions, budget.max_model_len);
  std::unique_ptr<KvCache> pages = std::make_unique<NoCache>();
  if (budget.pages > 0) pages = backend->make_cache(cache, budget.pages * pages_each, limits);
  return std::make_unique<LocalWorker>(
      std::move(backend), std::move(model), std::move(pages),
      pools ? LocalWorker::Output::states : LocalWorker::Output::logits);
}

int page_tokens_for(const EngineOptions& options) {
  return round_up(options.block_size, kPageTokenMultiple);
}

ModelOnBackend load_onto_backend(const EngineOptions& options, const ModelConfig& config,
                                 const LoadSettings& settings, ThreadPool& pool,
                                 std::unique_ptr<Backend> backend) {
  const Precision precision = choose_precision(options);
  Checkpoint checkpoint = choose_checkpoint(options, config);
  const Shard shard = settings.collectives != nullptr ? settings.collectives->shard() : Shard();
  check_weights_fit(options, config, checkpoint, shard, settings.memory_limit, pool);
  if (!backend) {
    CpuBackendOptions chosen = choose_backend(options, config, checkpoint, shard);
    chosen.collectives = settings.collectives;
    backend = make_cpu_backend(pool, chosen);
  }

  LoadedModel loaded =
      load_model(config, checkpoint, *backend,
                 {precision.quantization, precision.narrow_to, settings.limits, shard});
  log::info("{}: {} in {}, {}", settings.role, config.architecture, loaded.format_name,
            describe_bytes(backend->memory_use().weights));
  CacheSpec cache{loaded.model->cache_shape(),
                  precision.kv_format.value_or(backend->native_kv_format()), settings.page_tokens};
  return {std::move(backend), std::move(loaded.model), std::move(cache), settings.limits,
          config.task != ModelTask::generate};
}

void pack_weights(const EngineOptions& options, const ModelConfig& config, ThreadPool& pool,
                  const Shard& shard) {
  Checkpoint checkpoint = choose_checkpoint(options, config);
  if (checkpoint.is_dummy()) throw Error("random weights are never kept: drop --load-format dummy");
  CpuBackendOptions backend_options = choose_backend(options, config, checkpoint, shard);
  if (!backend_options.weight_cache) {
    throw Error("there is nowhere to keep packed weights: {}",
                options.enforce_eager ? "drop --enforce-eager" : "set --weight-cache-dir");
  }
  backend_options.weight_cache->must_save = true;
  const Precision precision = choose_precision(options);
  const auto backend = make_cpu_backend(pool, backend_options);
  load_model(config, checkpoint, *backend,
             {precision.quantization, precision.narrow_to, kLeastLimits, shard});
}

}  // namespace tokenmill
