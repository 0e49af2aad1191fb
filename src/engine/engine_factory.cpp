#include "engine/engine_factory.h"

#include <algorithm>
#include <utility>

#include "backend/cpu/cpu_backend.h"
#include "base/error.h"
#include "base/log.h"
#include "base/rounding.h"
#include "checkpoint/checkpoint.h"
#include "engine/drafting/model_drafter.h"
#include "engine/drafting/ngram_drafter.h"
#include "engine/kv_budget.h"
#include "engine/local_worker.h"
#include "engine/options/options.h"
#include "engine/precision.h"
#include "models/registry.h"

namespace tokenmill {
namespace {

using Method = EngineOptions::Speculation::Method;

// The kernels are at full speed well before this. More rows would only cost scratch memory.
constexpr int kUsefulStepRows = 512;

static_assert(EngineOptions::kUnlimited == kAllLogprobs);

int choose_step_rows(const EngineOptions& options) {
  const int useful = std::max(kUsefulStepRows, options.max_num_seqs);
  return std::min(options.max_num_batched_tokens.value_or(useful), useful);
}

int choose_wanted_length(const EngineOptions& options, const ModelConfig& model) {
  const bool fits_memory = options.max_model_len == EngineOptions::kFitMemory;
  return choose_max_length(model, fits_memory ? std::nullopt : options.max_model_len,
                           options.allow_long_max_model_len);
}

int choose_page_tokens(int block_size) {
  const int page_tokens = round_up(block_size, kPageTokenMultiple);
  if (page_tokens != block_size) {
    log::info("--block-size {} is rounded up to {}: a page holds a multiple of {} tokens",
              block_size, page_tokens, kPageTokenMultiple);
  }
  return page_tokens;
}

LogprobsMode logprobs_mode_of(EngineOptions::LogprobsMode mode) {
  switch (mode) {
    using enum EngineOptions::LogprobsMode;
    case raw_logits:
      return LogprobsMode::raw_logits;
    case processed_logprobs:
      return LogprobsMode::processed_logprobs;
    case processed_logits:
      return LogprobsMode::processed_logits;
    case raw_logprobs:
      break;
  }
  return LogprobsMode::raw_logprobs;
}

SpeculationConfig choose_speculation(const EngineOptions::Speculation& options) {
  SpeculationConfig config;
  if (options.method == Method::none) return config;
  return {.max_tokens = options.num_speculative_tokens,
          .max_sequences = options.disable_by_batch_size.value_or(config.max_sequences),
          .max_length = options.max_model_len.value_or(config.max_length),
          .adaptive = options.adaptive};
}

EngineConfig make_config(const EngineOptions& options, const Model& model, const CacheSpec& cache,
                         const KvBudget& budget) {
  const int rows = choose_step_rows(options);
  return {
      .vocab_size = model.vocab_size(),
      .max_model_len = budget.max_model_len,
      .max_logprobs = options.max_logprobs,
      .logprobs_mode = logprobs_mode_of(options.logprobs_mode),
      .seed = options.seed,
      .row_work = estimate_row_work(cache.shape),
      .scheduler =
          {
              .pages = budget.pages,
              .page_tokens = cache.page_tokens,
              .max_idle_pages = budget.max_idle_pages,
              .max_sequences = std::min(options.max_num_seqs, rows),
              .max_step_rows = rows,
              .prefix_caching = options.enable_prefix_caching,
              .by_priority = options.scheduling_policy == EngineOptions::SchedulingPolicy::priority,
          },
      .speculation = choose_speculation(options.speculation)};
}

void log_cache(const CacheSpec& cache, const KvBudgetInputs& inputs, const KvBudget& budget) {
  const size_t bytes = budget.pages * inputs.page_bytes;
  const std::string idle_cap =
      budget.max_idle_pages < budget.pages
          ? fmt::format(", at most {} kept when idle", describe_bytes(kMaxIdleCacheBytes))
          : "";
  log::info("KV cache: {}, {} tokens in pages of {} ({}, taken as used{})", name_of(cache.format),
            int64_t{budget.pages} * cache.page_tokens, cache.page_tokens, describe_bytes(bytes),
            idle_cap);
  if (bytes + inputs.model.weights + inputs.model.scratch > inputs.memory_limit) {
    log::warning("A full KV cache and the weights would exceed the {} that this process may use",
                 describe_bytes(inputs.memory_limit));
  }
  if (budget.max_model_len < inputs.wanted_length) {
    log::warning("The context length is lowered from {} to {} tokens, all that the KV cache holds",
                 inputs.wanted_length, budget.max_model_len);
  }
}

std::optional<WeightCacheOptions> choose_weight_cache(const EngineOptions& options,
                                                      const std::filesystem::path& folder) {
  if (options.enforce_eager || options.weight_cache_dir.empty()) return std::nullopt;
  const Precision precision = choose_precision(options);
  std::string_view format = "as stored";
  if (precision.narrow_to) format = name_of(weight_format_of(*precision.narrow_to));
  if (precision.quantization) format = name_of(*precision.quantization);
  return WeightCacheOptions{
      .folder = options.weight_cache_dir,
      .max_bytes = static_cast<uint64_t>(options.weight_cache_bytes),
      .label = fmt::format("{}, {}", std::filesystem::weakly_canonical(folder).string(), format),
      .source_stamp = Checkpoint(folder).stamp()};
}

CpuBackendOptions choose_backend(const EngineOptions& options,
                                 const std::filesystem::path& folder) {
  return {.isa = options.isa,
          .allow_bf16_inputs = choose_precision(options).allow_bf16_inputs,
          .weight_cache = choose_weight_cache(options, folder)};
}

// A draft model loads like the target, but for what describes the target alone.
EngineOptions options_of_draft(EngineOptions options) {
  options.quantization = options.speculation.quantization.value_or(options.quantization);
  options.hf_overrides = "{}";
  return options;
}

// Finding this out by loading would get the process killed, with no message.
void check_weights_fit(const EngineOptions& options, const std::filesystem::path& folder,
                       size_t memory_limit) {
  const Precision precision = choose_precision(options);
  const Checkpoint checkpoint(folder);
  size_t bits = 0;
  for (const FloatType stored : {FloatType::f32, FloatType::f16, FloatType::bf16}) {
    size_t each = 8 * size_of(precision.narrow_to.value_or(stored));
    if (precision.quantization) each = precision.quantization == WeightFormat::int8 ? 8 : 6;
    bits += checkpoint.count_values(stored) * each;
  }
  if (bits / 8 <= memory_limit) return;
  throw Error("the weights need over {}, but this process may use only {}: allow more memory{}",
              describe_bytes(bits / 8), describe_bytes(memory_limit),
              precision.quantization == WeightFormat::mxfp6 ? "" : ", or use --quantization mxfp6");
}

// A model that has yet to get its KV cache.
struct Loaded {
  std::unique_ptr<Backend> backend;
  std::unique_ptr<Model> model;
  CacheSpec cache;
  StepLimits limits;

  void count_in(KvBudgetInputs& inputs) const {
    inputs.model.weights += backend->memory_use().weights;
    inputs.model.scratch += backend->memory_use().scratch;
    inputs.page_bytes += backend->page_bytes(cache);
  }

  std::unique_ptr<Worker> into_worker(const KvBudget& budget) && {
    limits.positions = std::min(limits.positions, budget.max_model_len);
    auto pages = backend->make_cache(cache, budget.pages, limits);
    return std::make_unique<LocalWorker>(std::move(backend), std::move(model), std::move(pages));
  }
};

Loaded load(std::string_view role, const EngineOptions& options, const ModelConfig& described,
            std::unique_ptr<Backend> backend, const StepLimits& limits, int page_tokens) {
  const Precision precision = choose_precision(options);
  auto [model, weight_format] =
      load_model(described, *backend, {precision.quantization, precision.narrow_to, limits});
  log::info("{}: {} in {}, {}", role, described.architecture, name_of(weight_format),
            describe_bytes(backend->memory_use().weights));
  CacheSpec cache{model->cache_shape(), precision.kv_format.value_or(backend->native_kv_format()),
                  page_tokens};
  return {std::move(backend), std::move(model), std::move(cache), limits};
}

std::optional<Loaded> load_draft(const EngineOptions& target_options, const Loaded& target,
                                 ThreadPool& pool) {
  if (target_options.speculation.method != Method::draft_model) return std::nullopt;
  const EngineOptions options = options_of_draft(target_options);
  const std::filesystem::path folder = options.speculation.model;
  const ModelConfig described = read_model_config(folder);
  const int length = std::min(described.max_length, target.limits.positions);
  return load("Draft weights", options, described,
              make_cpu_backend(pool, choose_backend(options, folder)), {target.limits.rows, length},
              target.cache.page_tokens);
}

void log_config(const EngineConfig& config, Method method) {
  log::info("Limits: context of {} tokens, {} sequences at once, {} tokens a step",
            config.max_model_len, config.scheduler.max_sequences, config.scheduler.max_step_rows);
  if (method == Method::none) return;
  log::info("Speculation: up to {} tokens from {}", config.speculation.max_tokens,
            method == Method::ngram ? "n-grams" : "the draft model");
}

void pack(const EngineOptions& options, const std::filesystem::path& folder, ThreadPool& pool) {
  CpuBackendOptions backend_options = choose_backend(options, folder);
  if (!backend_options.weight_cache) {
    throw Error("there is nowhere to keep packed weights: {}",
                options.enforce_eager ? "drop --enforce-eager" : "set --weight-cache-dir");
  }
  backend_options.weight_cache->must_save = true;
  const Precision precision = choose_precision(options);
  const auto backend = make_cpu_backend(pool, backend_options);
  load_model(read_model_config(folder, options.hf_overrides), *backend,
             {precision.quantization, precision.narrow_to, {.rows = 1, .positions = 1}});
}

}  // namespace

void check_draft_model(const EngineOptions& options, const std::filesystem::path& folder,
                       const std::filesystem::path& draft_folder) {
  const int target_size = read_model_config(folder, options.hf_overrides).vocab_size;
  const int draft_size = read_model_config(draft_folder).vocab_size;
  if (draft_size == target_size) return;
  throw Error(
      "--speculative-config: the draft model must share the model's vocabulary, but its vocab_size "
      "is {} instead of {}",
      draft_size, target_size);
}

void fill_weight_cache(const EngineOptions& options, const std::filesystem::path& folder,
                       ThreadPool& pool) {
  pack(options, folder, pool);
  if (options.speculation.method != Method::draft_model) return;
  pack(options_of_draft(options), options.speculation.model, pool);
}

std::unique_ptr<Engine> make_engine(const EngineOptions& options,
                                    const std::filesystem::path& folder, ThreadPool& pool,
                                    size_t memory_limit) {
  return make_engine(options, folder, pool, memory_limit,
                     make_cpu_backend(pool, choose_backend(options, folder)));
}

std::unique_ptr<Engine> make_engine(const EngineOptions& options,
                                    const std::filesystem::path& folder, ThreadPool& pool,
                                    size_t memory_limit, std::unique_ptr<Backend> backend) {
  const EngineOptions::Speculation& speculation = options.speculation;
  const ModelConfig described = read_model_config(folder, options.hf_overrides);
  if (speculation.method == Method::draft_model) {
    check_draft_model(options, folder, speculation.model);
  }
  const StepLimits wanted{choose_step_rows(options), choose_wanted_length(options, described)};
  check_weights_fit(options, folder, memory_limit);
  log::info("Compute: {}", backend->description());

  Loaded target = load("Weights", options, described, std::move(backend), wanted,
                       choose_page_tokens(options.block_size));
  std::optional<Loaded> draft = load_draft(options, target, pool);

  KvBudgetInputs inputs{.memory_limit = memory_limit,
                        .page_tokens = target.cache.page_tokens,
                        .wanted_length = wanted.positions};
  target.count_in(inputs);
  if (draft) draft->count_in(inputs);
  const KvBudget budget = choose_kv_budget(options, inputs);
  log_cache(target.cache, inputs, budget);
  EngineConfig config = make_config(options, *target.model, target.cache, budget);
  log_config(config, speculation.method);

  std::unique_ptr<Drafter> drafter;
  if (draft) {
    int& length = config.speculation.max_length;
    length = std::min(length, draft->limits.positions);
    drafter = std::make_unique<ModelDrafter>(config, std::move(*draft).into_worker(budget), pool);
  } else if (speculation.method == Method::ngram) {
    drafter = make_ngram_drafter(speculation.prompt_lookup_min, speculation.prompt_lookup_max);
  }
  return std::make_unique<Engine>(config, std::move(target).into_worker(budget), pool,
                                  std::move(drafter));
}

}  // namespace tokenmill
