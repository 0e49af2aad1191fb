#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <memory>
#include <random>
#include <span>
#include <vector>

#include "engine/engine.h"

namespace tokenmill {

// A model whose outputs are a hash of all that a row sees through its page tables, so that any
// wrong, stale or missing slot changes them. It pools and generates alike.
class HashModel final : public Worker {
 public:
  static constexpr int kVocabulary = 40;

  // The same outputs with no pages at all, after the prompt of `request` and then `output`.
  static std::vector<float> outputs_after(const Request& request, std::span<const TokenId> output,
                                          const std::vector<int>& windows);

  explicit HashModel(SchedulerConfig config, std::chrono::microseconds delay = {})
      : config_(std::move(config)), delay_(delay) {}

  void submit(const StepPlan& plan) override;
  void collect(const LogitsReader& read) override;
  void release(std::span<const PageId> pages) override;
  void load_adapter(AdapterId /*id*/, const std::filesystem::path& /*folder*/,
                    int /*max_rank*/) override {}
  void unload_adapter(AdapterId /*id*/) override {}

  size_t uncollected_steps() const { return outputs_.size(); }

 private:
  uint64_t& slot(const StepPlan& plan, const SequenceSpan& span, int group, int position);
  void cache_rows(const StepPlan& plan, const SequenceSpan& span);

  SchedulerConfig config_;
  std::chrono::microseconds delay_;  // Of each step.
  std::map<PageId, std::vector<uint64_t>> pages_;
  std::deque<std::vector<float>> outputs_;  // Of each step that has not been collected.
};

// Mostly with the smallest cache in which each of the requests fits by itself.
EngineConfig any_config(std::mt19937& random, const std::vector<Request>& requests);
EngineConfig roomy_config(const std::vector<int>& windows = {0});
// From 1 to 40 tokens, often with a common beginning.
std::vector<TokenId> any_prompt(std::mt19937& random);

struct HashEngine {
  explicit HashEngine(const EngineConfig& config, std::unique_ptr<Drafter> drafter = nullptr)
      : engine(config, std::make_unique<HashModel>(config.scheduler), pool, std::move(drafter)) {}

  ThreadPool pool{1};
  Engine engine;
};

}  // namespace tokenmill
