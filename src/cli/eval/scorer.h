#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "engine/model_loading.h"

namespace tokenmill::eval {

// A loaded model with the cache for one window.
class Subject {
 public:
  Subject(std::string name, ModelOnBackend loaded, int window);

  const std::string& name() const { return name_; }
  int step_rows() const { return loaded_.limits.rows; }
  Model& model() { return *loaded_.model; }

  // Runs `tokens`, which continue a window at `position`. The rows from `first_kept` on get logits.
  void advance(std::span<const TokenId> tokens, int position, int first_kept);

 private:
  std::string name_;
  ModelOnBackend loaded_;
  std::unique_ptr<KvCache> cache_;
  StepPlan plan_;
  int table_length_;
};

// How one token was predicted. Losses are negative log-likelihoods; all is in nats.
struct TokenScore {
  double loss = 0;
  // The rest needs a reference.
  double reference_loss = 0;
  double divergence = 0;  // KL(reference || model)
  bool same_top_token = false;
};

// Runs a model, and any reference, through windows side by side, so that no more than one slice of
// logits is ever held.
class Scorer {
 public:
  Scorer(Subject& subject, Subject* reference, ThreadPool& pool);

  // Scores the window's tokens from `first_scored` on, which is at least 1. Throws Error if a
  // logit is not finite.
  void score(std::span<const TokenId> window, int first_scored);

  const std::vector<TokenScore>& scores() const { return scores_; }

 private:
  void score_slice(int first_row, std::span<const TokenId> targets);

  Subject& subject_;
  Subject* reference_;
  ThreadPool& pool_;
  std::vector<std::vector<float>> weights_;  // One row for each thread.
  std::vector<TokenScore> scores_;
};

}  // namespace tokenmill::eval
