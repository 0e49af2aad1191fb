#pragma once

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
  int logit_rows_ = 0;
};

}  // namespace tokenmill
