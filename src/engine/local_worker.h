#pragma once

#include <deque>
#include <memory>

#include "backend/backend.h"
#include "engine/worker.h"
#include "models/model.h"

namespace tokenmill {

// Runs the model in this process, on the caller's thread and its pool.
class LocalWorker final : public Worker {
 public:
  enum class Output { logits, states };

  LocalWorker(std::unique_ptr<Backend> backend, std::unique_ptr<Model> model,
              std::unique_ptr<KvCache> cache, Output output = Output::logits);

  void submit(const StepPlan& plan) override;
  void collect(const LogitsReader& read) override;
  // For a later stage of a pipeline, from which nothing is collected.
  void run(const StepPlan& plan) { model_->forward(plan, *cache_); }
  void release(std::span<const PageId> pages) override;
  void load_adapter(AdapterId id, const std::filesystem::path& folder, int max_rank) override {
    model_->load_adapter(id, folder, max_rank);
  }
  void unload_adapter(AdapterId id) override { model_->unload_adapter(id); }

 private:
  std::unique_ptr<Backend> backend_;  // First, so that it outlives the handles of the other two.
  std::unique_ptr<Model> model_;
  std::unique_ptr<KvCache> cache_;
  Output output_;
  std::deque<const StepPlan*> submitted_;
};

}  // namespace tokenmill
