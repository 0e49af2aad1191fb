#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "base/thread_pool.h"
#include "engine/drafting/drafter.h"
#include "engine/drafting/hit_rate.h"
#include "engine/engine_config.h"
#include "engine/worker.h"

namespace tokenmill {

// Guesses with a smaller model, which picks each token with the draw that the target will use.
//
// Its KV cache has the same pages as the target's, and borrows their page tables. Each slot is
// stamped with a hash of the prefix that it was computed from, and a sequence computes whatever it
// finds missing. That one rule covers cache hits, preemption, rejected drafts and skipped steps.
class ModelDrafter final : public Drafter {
 public:
  // `worker` takes the same vocabulary, pages and rows a step as the engine of `config`.
  ModelDrafter(const EngineConfig& config, std::unique_ptr<Worker> worker, ThreadPool& pool);

  void add(RequestId id, const Request& request) override;
  void remove(RequestId id) override { sequences_.erase(id); }
  void release(std::span<const PageId> pages) override;
  void forecast(Draft& draft) override;
  Duration write(std::span<Draft> drafts) override;

 private:
  struct Sequence {
    std::vector<uint64_t> prefixes;  // The hash of the first i tokens, guessed ones included.
    std::vector<TokenId> guesses;    // The last draft, until its fate is known.
    HitRate rate;
  };

  void learn(Sequence& sequence, std::span<const TokenId> known);
  void catch_up(std::span<Draft> drafts);
  bool extend(std::span<Draft> drafts, int length);
  void read_logits(int first, std::span<float> logits);

  uint64_t& stamp(const Draft& draft, int position);
  int first_missing(const Draft& draft);
  void plan_rows(const Draft& draft, int first, int end);
  void run_plan();

  int vocab_size_;
  int page_tokens_;
  int catch_up_rows_;
  std::unique_ptr<Worker> worker_;
  ThreadPool& pool_;
  std::vector<Sampler> samplers_;  // One per thread.
  std::unordered_map<RequestId, Sequence> sequences_;
  std::vector<uint64_t> stamps_;  // By page and slot.
  HitRate pooled_;
  StepPlan plan_;
  std::vector<Draft*> readers_;  // One per logit row of the plan.
};

}  // namespace tokenmill
