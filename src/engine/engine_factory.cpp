#include "engine/engine_factory.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "engine/drafting/model_drafter.h"
#include "engine/drafting/ngram_drafter.h"
#include "engine/kv_budget.h"
#include "engine/model_loading.h"
#include "engine/precision.h"
#include "engine/ranks/group_worker.h"
#include "engine/ranks/load_report.h"
#include "parallel/placement.h"
#include "plan/cache_groups.h"

namespace tokenmill {
namespace {

using Method = EngineOptions::Speculation::Method;

static_assert(EngineOptions::kUnlimited == kAllLogprobs);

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

// Every host has the same pages, so the one with room for the fewest decides.
KvBudget size_cache(const EngineOptions& options, const EngineConfig& config, size_t memory_limit,
                    const ModelOnBackend& target, const std::optional<ModelOnBackend>& draft,
                    parallel::Group* group) {
  if (config.scheduler.windows.empty()) return {.max_model_len = config.max_model_len};
  std::vector<KvBudgetInputs> hosts = {{.memory_limit = memory_limit,
                                        .scheduler = config.scheduler,
                                        .wanted_length = config.max_model_len}};
  if (group != nullptr) {
    hosts = count_hosts(*group, target, hosts.front());
  } else {
    target.count_in(hosts.front(), 1);
  }
  if (draft) draft->count_in(hosts.front(), count_groups(*draft));

  std::vector<KvBudget> budgets;
  for (const KvBudgetInputs& host : hosts) {
    try {
      budgets.push_back(choose_kv_budget(options, host));
    } catch (const Error& error) {
      if (hosts.size() == 1) throw;
      throw Error("host {}: {}", budgets.size(), error.what());
    }
  }
  const auto tightest = std::ranges::min_element(budgets, {}, &KvBudget::pages);
  log_cache(target.cache, hosts[tightest - budgets.begin()], *tightest);
  return *tightest;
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

// `group` is null for one process.
std::unique_ptr<Engine> assemble(const EngineOptions& options, const ModelChoice& models,
                                 ThreadPool& pool, LoadSettings settings,
                                 std::unique_ptr<Backend> backend,
                                 const std::shared_ptr<parallel::Group>& group) {
  if (settings.page_tokens != options.block_size) {
    log::info("--block-size {} is rounded up to {}: a page holds a multiple of {} tokens",
              options.block_size, settings.page_tokens, kPageTokenMultiple);
  }
  ModelOnBackend target =
      load_onto_backend(options, models.target, settings, pool, std::move(backend));
  log::info("Compute: {}", target.backend->description());
  std::optional<ModelOnBackend> draft;
  if (models.draft) {
    settings.role = "Draft weights";
    settings.collectives = nullptr;  // It is small, and rank 0 runs it alone.
    settings.limits.positions = std::min(settings.limits.positions, models.draft->max_length);
    draft =
        load_onto_backend(options_of_draft(options, *models.draft), *models.draft, settings, pool);
  }

  EngineConfig config = make_config(options, models, target);
  if (group) {
    config.scheduler.steps_in_flight = group->seat().layout.stages;
    config.row_work *= group->seat().layout.tensor_size;
  }
  const KvBudget budget =
      size_cache(options, config, settings.memory_limit, target, draft, group.get());
  config.max_model_len = budget.max_model_len;
  config.scheduler.pages = budget.pages;
  config.scheduler.max_idle_pages = budget.max_idle_pages;
  log::info("Limits: context of {} tokens, {} sequences at once, {} tokens a step",
            config.max_model_len, config.scheduler.max_sequences, config.scheduler.max_step_rows);
  auto drafter = make_drafter(options.speculation, config, std::move(draft), budget, pool);
  std::unique_ptr<Worker> worker;
  if (group) {
    worker = std::make_unique<GroupWorker>(group, std::move(target), budget);
  } else {
    worker = std::move(target).into_worker(budget, 1);
  }
  return std::make_unique<Engine>(config, std::move(worker), pool, std::move(drafter));
}

}  // namespace

std::unique_ptr<Engine> make_engine(const EngineOptions& options, const ModelChoice& models,
                                    ThreadPool& pool, size_t memory_limit,
                                    std::unique_ptr<Backend> backend) {
  const LoadSettings settings{"Weights", choose_limits(options, models.target),
                              page_tokens_for(options), memory_limit};
  return assemble(options, models, pool, settings, std::move(backend), nullptr);
}

std::unique_ptr<Engine> make_engine(const EngineOptions& options, const ModelChoice& models,
                                    ThreadPool& pool,
                                    const std::shared_ptr<parallel::Group>& group) {
  try {
    group->connect();
    const parallel::ScopedAffinity affinity(group->seat().threads.cpus);
    return assemble(options, models, pool, shard_settings(*group, options, models.target), nullptr,
                    group);
  } catch (const std::exception& error) {
    group->fail(error.what());
    throw;
  }
}

void fill_weight_cache(const EngineOptions& options, const ModelChoice& models, ThreadPool& pool,
                       const Shard& shard) {
  pack_weights(options, models.target, pool, shard);
  if (!models.draft || shard.rank() != 0) return;
  pack_weights(options_of_draft(options, *models.draft), *models.draft, pool);
}

}  // namespace tokenmill
