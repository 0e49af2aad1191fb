#include "engine/local_worker.h"

#include <algorithm>
#include <utility>

namespace tokenmill {

LocalWorker::LocalWorker(std::unique_ptr<Backend> backend, std::unique_ptr<Model> model,
                         std::unique_ptr<KvCache> cache, Output output)
    : backend_(std::move(backend)),
      model_(std::move(model)),
      cache_(std::move(cache)),
      output_(output) {}

void LocalWorker::submit(const StepPlan& plan) {
  run(plan);
  submitted_.push_back(&plan);
}

void LocalWorker::collect(const LogitsReader& read) {
  const StepPlan& plan = *submitted_.front();
  submitted_.pop_front();
  model_->take_back(plan);
  const int rows = static_cast<int>(plan.logit_rows.size());
  for (int first = 0; first < rows; first += kLogitSliceRows) {
    const int count = std::min(kLogitSliceRows, rows - first);
    read(first,
         output_ == Output::states ? model_->states(first, count) : model_->logits(first, count));
  }
}

void LocalWorker::release(std::span<const PageId> pages) {
  for (const PageId page : pages) cache_->release(page);
}

}  // namespace tokenmill
