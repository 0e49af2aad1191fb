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
// It borrows the page tables of the target's first cache group, which must keep all its pages, and
// has a page in each of its own groups for every page of the target. Each slot is stamped with a
// hash of the prefix that it was computed from, and a sequence computes whatever it finds missing.
// That one rule covers cache hits, forks, preemption, rejected drafts and skipped steps.
class ModelDrafter final : public Drafter {
 public:
  // `worker` takes the same vocabulary and rows a step as the engine of `config`.
  ModelDrafter(const EngineConfig& config, std::unique_ptr<Worker> worker, ThreadPool& pool,
               int cache_groups = 1);

  void add(SequenceId id, std::string_view cache_salt) override;
  void remove(SequenceId id) override { sequences_.erase(id); }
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

  PageId own_page(PageId page, int group) const { return page * groups_ + group; }
  uint64_t& stamp(const Draft& draft, int position);
  int first_missing(const Draft& draft);
  void plan_rows(const Draft& draft, int first, int end);
  void run_plan();

  int vocab_size_;
  int page_tokens_;
  int groups_;
  int catch_up_rows_;
  std::unique_ptr<Worker> worker_;
  ThreadPool& pool_;
  std::vector<Sampler> samplers_;  // One per thread.
  std::unordered_map<SequenceId, Sequence> sequences_;
  std::vector<uint64_t> stamps_;  // By page and slot.
  HitRate pooled_;
  StepPlan plan_;
  std::vector<Draft*> readers_;  // One per logit row of the plan.
};

}  // namespace tokenmill
