#pragma once

#include <cmath>
#include <functional>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "base/error.h"
#include "engine/engine.h"
#include "engine/local_worker.h"

namespace tokenmill {

// Favours the token after the row's own, by 5. After kNanToken its logits are NaN.
class FakeModel final : public Model {
 public:
  static constexpr int kVocabulary = 50;
  static constexpr TokenId kNanToken = 49;

  std::function<void(const StepPlan&)> on_forward = [](const StepPlan&) {};
  std::set<AdapterId> adapters;

  int vocab_size() const override { return kVocabulary; }
  const CacheShape& cache_shape() const override { return shape_; }

  void forward(const StepPlan& plan, KvCache& /*cache*/) override {
    on_forward(plan);
    for (const SequenceSpan& span : plan.sequences) {
      check(span.adapter == kNoAdapter || adapters.contains(span.adapter), "an adapter is loaded");
    }
    inputs_.clear();
    for (const int row : plan.logit_rows) inputs_.push_back(plan.tokens.at(row));
  }

  std::span<float> logits(int first, int count) override {
    check(count <= kLogitSliceRows, "logits are read in slices");
    logits_.assign(count * kVocabulary, 0);
    for (int row = 0; row < count; ++row) {
      const TokenId input = inputs_.at(first + row);
      logits_[row * kVocabulary + (input + 1) % kNanToken] = input == kNanToken ? NAN : 5;
      logits_[row * kVocabulary + kNanToken] = -100;
    }
    return logits_;
  }

  void load_adapter(int32_t id, const std::filesystem::path& folder, int /*max_rank*/) override {
    if (folder == "broken") throw Error("the adapter does not fit");
    adapters.insert(id);
  }
  void unload_adapter(int32_t id) override { adapters.erase(id); }

 private:
  CacheShape shape_;
  std::vector<TokenId> inputs_;
  std::vector<float> logits_;
};

class FakeCache final : public KvCache {
 public:
  std::vector<PageId> released;

  void release(PageId page) override { released.push_back(page); }
};

inline EngineConfig fake_config() {
  return {.vocab_size = FakeModel::kVocabulary,
          .max_model_len = 256,
          .scheduler = {.pages = 64, .max_sequences = 4, .max_step_rows = 100}};
}

struct FakeEngine {
  explicit FakeEngine(const EngineConfig& config = fake_config())
      : FakeEngine(config, std::make_unique<FakeModel>(), std::make_unique<FakeCache>()) {}

  FakeEngine(const EngineConfig& config, std::unique_ptr<FakeModel> own_model,
             std::unique_ptr<FakeCache> own_cache)
      : model(*own_model),
        cache(*own_cache),
        engine(config,
               std::make_unique<LocalWorker>(nullptr, std::move(own_model), std::move(own_cache)),
               pool) {}

  ThreadPool pool{2};
  FakeModel& model;
  FakeCache& cache;
  Engine engine;
};

inline Request greedy(std::vector<TokenId> prompt, std::optional<int> max_tokens) {
  return {std::move(prompt), {.temperature = 0, .max_tokens = max_tokens}};
}

}  // namespace tokenmill
