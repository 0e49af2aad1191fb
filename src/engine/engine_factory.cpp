#include "engine/engine_factory.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/rounding.h"
#include "engine/drafting/model_drafter.h"
#include "engine/drafting/ngram_drafter.h"
#include "engine/kv_budget.h"
#include "engine/model_loading.h"
#include "engine/precision.h"
#include "plan/cache_groups.h"

namespace tokenmill {
namespace {

using Method = EngineOptions::Speculation::Method;

static_assert(EngineOptions::kUnlimited == kAllLogprobs);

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

// Everything but the number of pages.
SchedulerConfig choose_scheduling(const EngineOptions& options, const ModelChoice& models,
                                  const ModelOnBackend& target) {
  std::vector<int> windows;
  for (const CacheGroup& group : cache_groups(target.cache.shape)) windows.push_back(group.window);
  if (models.draft) windows.at(0) = 0;  // A draft model borrows that group's page tables.
  return {.page_tokens = target.cache.page_tokens,
          .max_sequences = std::min(options.max_num_seqs, target.limits.rows),
          .max_step_rows = target.limits.rows,
          .prefix_caching = options.enable_prefix_caching && models.target.causal,
          .by_priority = options.scheduling_policy == EngineOptions::SchedulingPolicy::priority,
          .windows = std::move(windows),
          .chunks_prompts = models.target.causal,
          .max_adapters = options.max_loras.value_or(SchedulerConfig().max_adapters)};
}

// The same, and the context length.
EngineConfig make_config(const EngineOptions& options, const ModelChoice& models,
                         const ModelOnBackend& target) {
  EngineConfig config{.vocab_size = target.model->vocab_size(),
                      .max_model_len = target.limits.positions,
                      .max_logprobs = options.max_logprobs,
                      .logprobs_mode = logprobs_mode_of(options.logprobs_mode),
                      .seed = options.seed,
                      .row_work = estimate_row_work(target.cache.shape),
                      .scheduler = choose_scheduling(options, models, target),
                      .max_adapter_rank = options.max_lora_rank,
                      .image_processor = models.target.image_processor};
  if (target.pools) {
    config.pooling = {models.target.pooling, target.model->state_width()};
  } else {
    config.speculation = choose_speculation(options.speculation);
  }
  return config;
}

void log_cache(const CacheSpec& cache, const KvBudgetInputs& inputs, const KvBudget& budget) {
  const size_t bytes = budget.pages * inputs.page_bytes;
  const std::string idle_cap =
      budget.max_idle_pages < budget.pages
          ? fmt::format(", at most {} kept when idle", describe_bytes(kMaxIdleCacheBytes))
          : "";
  log::info("KV cache: {}, {} tokens in pages of {} ({}, taken as used{})", name_of(cache.format),
            budget.pages / std::ssize(inputs.scheduler.windows) * cache.page_tokens,
            cache.page_tokens, describe_bytes(bytes), idle_cap);
  if (bytes + inputs.model.weights + inputs.model.scratch > inputs.memory_limit) {
    log::warning("A full KV cache and the weights would exceed the {} that this process may use",
                 describe_bytes(inputs.memory_limit));
  }
  if (budget.max_model_len < inputs.wanted_length) {
    log::warning("The context length is lowered from {} to {} tokens, all that the KV cache holds",
                 inputs.wanted_length, budget.max_model_len);
  }
}

// A draft model loads like the target, but for its quantization.
EngineOptions options_of_draft(EngineOptions options, const ModelConfig& draft) {
  options.quantization =
      options.speculation.quantization.value_or(inherit_quantization(options.quantization, draft));
  return options;
}

int count_groups(const ModelOnBackend& loaded) {
  return static_cast<int>(cache_groups(loaded.cache.shape).size());
}

KvBudget size_cache(const EngineOptions& options, const EngineConfig& config, size_t memory_limit,
                    const ModelOnBackend& target, const std::optional<ModelOnBackend>& draft) {
  if (config.scheduler.windows.empty()) return {.max_model_len = config.max_model_len};
  KvBudgetInputs inputs{.memory_limit = memory_limit,
                        .scheduler = config.scheduler,
                        .wanted_length = config.max_model_len};
  target.count_in(inputs, 1);
  if (draft) draft->count_in(inputs, count_groups(*draft));
  const KvBudget budget = choose_kv_budget(options, inputs);
  log_cache(target.cache, inputs, budget);
  return budget;
}

std::unique_ptr<Drafter> make_drafter(const EngineOptions::Speculation& options,
                                      EngineConfig& config, std::optional<ModelOnBackend> draft,
                                      const KvBudget& budget, ThreadPool& pool) {
  if (config.speculation.max_tokens == 0) return nullptr;
  log::info("Speculation: up to {} tokens from {}", config.speculation.max_tokens,
            draft ? "the draft model" : "n-grams");
  if (!draft) return make_ngram_drafter(options.prompt_lookup_min, options.prompt_lookup_max);
  int& length = config.speculation.max_length;
  length = std::min(length, draft->limits.positions);
  const int groups = count_groups(*draft);
  return std::make_unique<ModelDrafter>(config, std::move(*draft).into_worker(budget, groups), pool,
                                        groups);
}

}  // namespace

std::unique_ptr<Engine> make_engine(const EngineOptions& options, const ModelChoice& models,
                                    ThreadPool& pool, size_t memory_limit,
                                    std::unique_ptr<Backend> backend) {
  LoadSettings settings{"Weights", choose_limits(options, models.target),
                        choose_page_tokens(options.block_size), memory_limit};
  ModelOnBackend target =
      load_onto_backend(options, models.target, settings, pool, std::move(backend));
  log::info("Compute: {}", target.backend->description());
  std::optional<ModelOnBackend> draft;
  if (models.draft) {
    settings.role = "Draft weights";
    settings.limits.positions = std::min(settings.limits.positions, models.draft->max_length);
    draft =
        load_onto_backend(options_of_draft(options, *models.draft), *models.draft, settings, pool);
  }

  EngineConfig config = make_config(options, models, target);
  const KvBudget budget = size_cache(options, config, memory_limit, target, draft);
  config.max_model_len = budget.max_model_len;
  config.scheduler.pages = budget.pages;
  config.scheduler.max_idle_pages = budget.max_idle_pages;
  log::info("Limits: context of {} tokens, {} sequences at once, {} tokens a step",
            config.max_model_len, config.scheduler.max_sequences, config.scheduler.max_step_rows);
  auto drafter = make_drafter(options.speculation, config, std::move(draft), budget, pool);
  return std::make_unique<Engine>(config, std::move(target).into_worker(budget, 1), pool,
                                  std::move(drafter));
}

void fill_weight_cache(const EngineOptions& options, const ModelChoice& models, ThreadPool& pool) {
  pack_weights(options, models.target, pool);
  if (models.draft) pack_weights(options_of_draft(options, *models.draft), *models.draft, pool);
}

}  // namespace tokenmill
