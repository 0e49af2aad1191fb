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
  model_->forward(plan, *cache_);
  logit_rows_ = static_cast<int>(plan.logit_rows.size());
}

void LocalWorker::collect(const LogitsReader& read) {
  for (int first = 0; first < logit_rows_; first += kLogitSliceRows) {
    const int count = std::min(kLogitSliceRows, logit_rows_ - first);
    read(first,
         output_ == Output::states ? model_->states(first, count) : model_->logits(first, count));
  }
}

void LocalWorker::release(std::span<const PageId> pages) {
  for (const PageId page : pages) cache_->release(page);
}

}  // namespace tokenmill
