#include "engine/ranks/follower.h"

#include <deque>
#include <utility>

#include "base/json.h"
#include "engine/ranks/load_report.h"
#include "parallel/commands.h"
#include "parallel/placement.h"

namespace tokenmill {
namespace {

class Follower {
 public:
  Follower(parallel::Group& group, std::unique_ptr<LocalWorker> worker)
      : group_(group), worker_(std::move(worker)) {}

  [[noreturn]] void obey() {
    for (std::vector<int32_t> words;;) {
      group_.mesh().receive_command(words);
      std::visit([this](auto&& command) { run(std::forward<decltype(command)>(command)); },
                 parallel::decode(words));
    }
  }

 private:
  void run(parallel::RunStep step) {
    if (group_.mesh().shard().stage > 0) return worker_->run(step.plan);
    worker_->submit(submitted_.emplace_back(std::move(step.plan)));
  }

  // This rank's part of the logits goes to rank 0 as it is computed.
  void run(parallel::CollectStep /*command*/) {
    check(!submitted_.empty(), "a step to collect");
    worker_->collect([](int, std::span<float>) {});
    submitted_.pop_front();
  }

  void run(const parallel::ReleasePages& release) { worker_->release(release.pages); }

  void run(const parallel::LoadAdapter& adapter) {
    std::string refusal;
    try {
      worker_->load_adapter(adapter.id, adapter.folder, adapter.max_rank);
    } catch (const Error& error) {
      refusal = error.what();
    }
    group_.send(0, {{"refusal", refusal}});
  }

  void run(const parallel::UnloadAdapter& adapter) { worker_->unload_adapter(adapter.id); }

  parallel::Group& group_;
  std::unique_ptr<LocalWorker> worker_;
  std::deque<StepPlan> submitted_;
};

[[noreturn]] void load_and_obey(parallel::Group& group, const EngineOptions& options,
                                const ModelConfig& model) {
  group.connect();
  const ThreadChoice& threads = group.seat().threads;
  const parallel::ScopedAffinity affinity(threads.cpus);
  ThreadPool pool(threads.threads, threads.cpus);
  ModelOnBackend loaded =
      load_onto_backend(options, model, shard_settings(group, options, model), pool);
  group.send(0, LoadReport::of(group, loaded).to_json());

  const Json budget = group.receive(0);
  Follower follower(group,
                    std::move(loaded).into_worker(
                        {.pages = budget.at("pages"), .max_model_len = budget.at("length")}, 1));
  group.send(0, {{"is_ready", true}});
  pool.bind_caller();
  follower.obey();
}

}  // namespace

void follow(parallel::Group& group, const EngineOptions& options, const ModelConfig& model) {
  try {
    load_and_obey(group, options, model);
  } catch (const std::exception& error) {
    const parallel::Ending ending = group.fail(error.what());
    if (ending.is_failure) throw Error("{}", ending.reason);
  }
}

}  // namespace tokenmill
