#include "engine/ranks/group_worker.h"

#include <utility>

#include "base/json.h"
#include "base/log.h"
#include "engine/ranks/load_report.h"

namespace tokenmill {

std::vector<KvBudgetInputs> count_hosts(parallel::Group& group, const ModelOnBackend& own,
                                        const KvBudgetInputs& common) {
  const parallel::Layout& layout = group.seat().layout;
  std::vector<KvBudgetInputs> hosts(layout.hosts(), common);
  for (int rank = 0; rank < layout.ranks(); ++rank) {
    const LoadReport report =
        rank == 0 ? LoadReport::of(group, own) : LoadReport::from_json(group.receive(rank));
    log::info("Rank {}: {}", rank, report.summary);
    KvBudgetInputs& host = hosts[layout.host_of(rank)];
    host.memory_limit = report.host_memory;
    host.model.weights += report.model.weights;
    host.model.scratch += report.model.scratch;
    host.page_bytes += report.page_bytes;
  }
  return hosts;
}

GroupWorker::GroupWorker(std::shared_ptr<parallel::Group> group, ModelOnBackend own,
                         const KvBudget& budget)
    : group_(std::move(group)), own_(std::move(own).into_worker(budget, 1)) {
  for (int rank = 1; rank < ranks(); ++rank) {
    group_->send(rank, {{"pages", budget.pages}, {"length", budget.max_model_len}});
  }
  for (int rank = 1; rank < ranks(); ++rank) group_->receive(rank);
}

// To the first `ranks`.
template <class Message>
void GroupWorker::tell(const Message& message, int ranks) {
  parallel::encode(message, words_);
  for (int rank = 1; rank < ranks; ++rank) group_->mesh().send_command(rank, words_);
}

void GroupWorker::submit(const StepPlan& plan) {
  tell(plan, ranks());
  own_->submit(plan);
}

void GroupWorker::collect(const LogitsReader& read) {
  tell(parallel::Command(parallel::CollectStep()), group_->seat().layout.tensor_size);
  own_->collect(read);
}

void GroupWorker::release(std::span<const PageId> pages) {
  if (pages.empty()) return;
  tell(parallel::Command(parallel::ReleasePages{{pages.begin(), pages.end()}}), ranks());
  own_->release(pages);
}

void GroupWorker::load_adapter(AdapterId id, const std::filesystem::path& folder, int max_rank) {
  own_->load_adapter(id, folder, max_rank);
  tell(parallel::Command(parallel::LoadAdapter{id, max_rank, absolute(folder)}), ranks());
  std::string refusal;
  for (int rank = 1; rank < ranks(); ++rank) {
    const auto reason = group_->receive(rank).at("refusal").get<std::string>();
    if (reason.empty() || !refusal.empty()) continue;
    refusal = fmt::format("{}: {}", group_->seat().layout.name_of(rank), reason);
  }
  if (refusal.empty()) return;
  unload_adapter(id);
  throw Error("{}", refusal);
}

void GroupWorker::unload_adapter(AdapterId id) {
  tell(parallel::Command(parallel::UnloadAdapter{id}), ranks());
  own_->unload_adapter(id);
}

void GroupWorker::on_failure(const FailureListener& listener) {
  group_->on_end([listener](const parallel::Ending& ending) {
    if (listener && ending.is_failure) listener(ending.reason);
  });
}

}  // namespace tokenmill
