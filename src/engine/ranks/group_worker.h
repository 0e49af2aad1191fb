#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "engine/model_loading.h"
#include "engine/worker.h"
#include "parallel/commands.h"
#include "parallel/group.h"

namespace tokenmill {

// On rank 0. Waits until every rank has loaded its shard, logs them, and returns what each host's
// ranks take together. `own` is rank 0's shard, and `common` has what is the same for all hosts.
std::vector<KvBudgetInputs> count_hosts(parallel::Group& group, const ModelOnBackend& own,
                                        const KvBudgetInputs& common);

// Runs rank 0's shard of the model, and has the other ranks run theirs.
class GroupWorker final : public Worker {
 public:
  // Waits until the others have made their KV caches too.
  GroupWorker(std::shared_ptr<parallel::Group> group, ModelOnBackend own, const KvBudget& budget);

  void submit(const StepPlan& plan) override;
  void collect(const LogitsReader& read) override;
  void release(std::span<const PageId> pages) override;
  void load_adapter(AdapterId id, const std::filesystem::path& folder, int max_rank) override;
  void unload_adapter(AdapterId id) override;
  void on_failure(const FailureListener& listener) override;
  void dismiss() override { group_->dismiss(); }

 private:
  template <class Message>
  void tell(const Message& message, int ranks);
  int ranks() const { return group_->seat().layout.ranks(); }

  std::shared_ptr<parallel::Group> group_;  // First, as the back end uses its links.
  std::unique_ptr<LocalWorker> own_;
  std::vector<int32_t> words_;
};

}  // namespace tokenmill
