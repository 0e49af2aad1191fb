#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "frontend/admission.h"
#include "frontend/worker_pool.h"
#include "server/triton/model_loader.h"

namespace tokenmill::triton {

struct RepositorySettings {
  enum class Control : uint8_t { none, poll, explicit_calls };

  std::vector<std::string> folders;
  Control control = Control::none;
  std::vector<std::string> initial_models;  // With explicit control. "*" stands for all.
  Seconds poll_interval{15};
  bool exits_on_error = true;
  bool needs_every_model = true;  // To count as ready.
};

// The models of a repository, which come and go while the others serve. One thread makes those
// changes, in order, and a model that leaves finishes its requests on another. Any thread may call
// any method, and only open() and close() wait.
class Repository {
 public:
  // Holds up the model's unloading, so keep it only until the model has admitted a request.
  using Handle = std::shared_ptr<LoadedModel>;
  using Done = std::function<void(std::optional<Failure>)>;

  struct Status {
    std::string state;  // Empty for a model that was never loaded.
    std::string reason;
  };

  struct IndexEntry {
    ModelName model;
    Status status;
  };

  // Throws Error.
  Repository(RepositorySettings settings, LoaderSettings loading);

  // Loads the first models. Throws Error.
  void open();
  // `notice` gets the value of is_ready(), now and after each change. It must not call back.
  void on_readiness(std::function<void(bool)> notice);
  // From now on it is not ready, but still serves.
  void announce_leaving();
  // Refuses new requests, and gives the others `timeout` to finish.
  void close(Seconds timeout);

  bool is_ready() const;
  // Throws http::NotFound or EngineUnavailable.
  Handle find(const ModelName& model) const;
  // By name, and then by ascending version.
  std::vector<Handle> loaded() const;
  // Throws Error.
  std::vector<IndexEntry> index() const;

  // Loads the model, or again if its files have changed; the old one serves meanwhile.
  void load(const std::string& name, const std::optional<std::string>& config, const Done& done);
  // It is done once the model takes no new requests. The running ones then finish.
  void unload(const std::string& name, const Done& done);

 private:
  struct Slot {
    explicit Slot(std::unique_ptr<LoadedModel> loaded);

    std::unique_ptr<LoadedModel> model;
    Handle handle;
    std::future<void> released;  // When the last copy of `handle` has gone.
  };

  struct Entry {
    std::vector<Slot> slots;  // by ascending version
    Status status;            // Counts only while there are none.
    std::string last_version;
    bool is_missed = false;       // It should be serving, and is not.
    std::optional<size_t> stamp;  // Of the files that were last tried.
    size_t retiring = 0;          // Slots that are withdrawn, and may still have requests.
  };

  struct KnownPlan {
    size_t stamp = 0;
    std::optional<ModelPlan> plan;  // None for a broken folder.
  };

  template <class Change>
  void update(const Change& change);
  bool is_ready_now() const;
  void control(size_t bytes, const Done& done, std::function<void()> action);

  // These belong to the thread that makes the changes.
  void load_now(const ModelFolders& folders, const std::string& name,
                const std::optional<std::string>& config);
  void load_or_report(const ModelFolders& folders, const std::string& name);
  std::vector<ModelPlan*> plans_of_others(const ModelFolders& folders, const std::string& name);
  void make_room(const std::string& name, ModelPlan& plan);
  void withdraw(const std::string& name);
  void retire(const std::string& name, std::vector<Slot> slots);
  void follow_folders();

  const RepositorySettings settings_;
  ModelLoader loader_;
  std::map<std::string, KnownPlan> plans_;

  mutable std::mutex mutex_;  // Only the thread that makes the changes may read without it.
  std::condition_variable changed_;
  std::map<std::string, Entry> entries_;
  std::function<void(bool)> readiness_notice_;
  bool is_leaving_ = false;
  bool is_closed_ = false;

  std::vector<std::future<void>> retirements_;  // Dropping one waits for it.
  Admission waiting_calls_;
  WorkerPool changes_{"repository", 1};
  std::jthread poller_;
};

}  // namespace tokenmill::triton
