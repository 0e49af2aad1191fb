#include "server/triton/repository.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/log.h"
#include "server/http/message.h"
#include "server/triton/failure.h"

namespace tokenmill::triton {
namespace {

using Control = RepositorySettings::Control;

constexpr std::chrono::hours kForever{24 * 365};
constexpr size_t kMaxWaitingBytes = size_t{16} << 20;

std::vector<std::string> first_models(const RepositorySettings& settings,
                                      const ModelFolders& folders) {
  const std::vector<std::string>& named = settings.initial_models;
  if (settings.control == Control::explicit_calls && std::ranges::count(named, "*") == 0) {
    return named;
  }
  std::vector<std::string> names;
  for (const auto& [name, paths] : folders) names.push_back(name);
  return names;
}

const ModelFolders::value_type& find_folder(const ModelFolders& folders, const std::string& name) {
  const auto found = folders.find(name);
  if (found != folders.end()) return *found;
  throw http::NotFound("", "The repository has no model '{:.200}'.", name);
}

}  // namespace

Repository::Slot::Slot(std::unique_ptr<LoadedModel> loaded) : model(std::move(loaded)) {
  const auto release = std::make_shared<std::promise<void>>();
  released = release->get_future();
  handle = {model.get(), [release](LoadedModel*) { release->set_value(); }};
}

Repository::Repository(RepositorySettings settings, LoaderSettings loading)
    : settings_(std::move(settings)),
      loader_(std::move(loading)),
      waiting_calls_(kMaxWaitingBytes) {}

template <class Change>
void Repository::update(const Change& change) {
  const std::lock_guard lock(mutex_);
  change();
  changed_.notify_all();
  if (readiness_notice_) readiness_notice_(is_ready_now());
}

void Repository::open() {
  const ModelFolders folders = list_models(settings_.folders);
  const std::vector<std::string> names = first_models(settings_, folders);
  if (folders.empty()) log::warning("The model repository is empty");
  // So that a slip in one file shows before any weights are fetched.
  for (const std::string& name : names) {
    if (settings_.exits_on_error) loader_.plan(find_folder(folders, name));
  }
  for (const std::string& name : names) {
    settings_.exits_on_error ? load_now(folders, name, {}) : load_or_report(folders, name);
  }
  if (settings_.control != Control::poll) return;
  poller_ = std::jthread([this](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any alarm;
    while (!alarm.wait_for(lock, stop, settings_.poll_interval,
                           [&stop] { return stop.stop_requested(); })) {
      follow_folders();
    }
  });
}

void Repository::on_readiness(std::function<void(bool)> notice) {
  update([&] { readiness_notice_ = std::move(notice); });
}

void Repository::announce_leaving() {
  update([this] { is_leaving_ = true; });
}

void Repository::close(Seconds timeout) {
  using std::chrono::steady_clock;
  const auto end = steady_clock::now() + std::chrono::ceil<steady_clock::duration>(timeout);
  poller_.request_stop();
  update([this] { is_leaving_ = is_closed_ = true; });
  on_readiness({});
  for (const Handle& model : loaded()) {
    model->served().drain(std::chrono::ceil<std::chrono::milliseconds>(end - steady_clock::now()));
  }
  std::unique_lock lock(mutex_);
  const auto is_at_rest = [](const auto& entry) { return entry.second.retiring == 0; };
  changed_.wait_until(lock, end, [&] { return std::ranges::all_of(entries_, is_at_rest); });
}

bool Repository::is_ready() const {
  const std::lock_guard lock(mutex_);
  return is_ready_now();
}

bool Repository::is_ready_now() const {
  const auto is_missed = [](const auto& entry) { return entry.second.is_missed; };
  return !is_leaving_ && !(settings_.needs_every_model && std::ranges::any_of(entries_, is_missed));
}

Repository::Handle Repository::find(const ModelName& model) const {
  const std::lock_guard lock(mutex_);
  if (is_closed_) throw EngineUnavailable("The server is shutting down.");
  const auto entry = entries_.find(model.name);
  if (entry == entries_.end()) {
    throw http::NotFound("model", "Request for unknown model: '{:.200}' is not loaded.",
                         model.name);
  }
  const std::vector<Slot>& slots = entry->second.slots;
  if (slots.empty()) {
    throw http::NotFound("model", "The model '{}' is not ready: {}", model.name,
                         entry->second.status.reason);
  }
  if (model.version.empty() || model.version == "-1") return slots.back().handle;
  for (const Slot& slot : slots) {
    if (slot.model->name.version == model.version) return slot.handle;
  }
  throw http::NotFound("model", "Request for unknown model: '{}' has no version {:.40} loaded.",
                       model.name, model.version);
}

std::vector<Repository::Handle> Repository::loaded() const {
  const std::lock_guard lock(mutex_);
  std::vector<Handle> models;
  for (const auto& [name, entry] : entries_) {
    for (const Slot& slot : entry.slots) models.push_back(slot.handle);
  }
  return models;
}

std::vector<Repository::IndexEntry> Repository::index() const {
  std::set<std::string> names;
  for (const auto& [name, paths] : list_models(settings_.folders)) names.insert(name);
  const std::lock_guard lock(mutex_);
  for (const auto& [name, entry] : entries_) {
    if (!entry.slots.empty() || entry.is_missed) names.insert(name);
  }
  std::vector<IndexEntry> listed;
  for (const std::string& name : names) {
    const auto found = entries_.find(name);
    if (found == entries_.end()) {
      listed.push_back({{name}});
      continue;
    }
    const Entry& entry = found->second;
    if (entry.slots.empty()) listed.push_back({{name, entry.last_version}, entry.status});
    for (const Slot& slot : entry.slots) listed.push_back({slot.model->name, {"READY"}});
  }
  return listed;
}

void Repository::load(const std::string& name, const std::optional<std::string>& config,
                      const Done& done) {
  control(name.size() + (config ? config->size() : 0), done,
          [this, name, config] { load_now(list_models(settings_.folders), name, config); });
}

void Repository::unload(const std::string& name, const Done& done) {
  control(name.size(), done, [this, name] {
    if (entries_.contains(name)) return withdraw(name);
    find_folder(list_models(settings_.folders), name);
  });
}

void Repository::control(size_t bytes, const Done& done, std::function<void()> action) {
  if (settings_.control != Control::explicit_calls) {
    return done(Failure{Failure::Code::unavailable,
                        "Loading and unloading need --model-control-mode=explicit."});
  }
  Admission::Ticket ticket;
  if (const auto failure = failure_of([&] { ticket = waiting_calls_.admit(bytes); })) {
    return done(failure);
  }
  changes_.post([ticket, done, action = std::move(action)] { done(failure_of(action)); });
}

void Repository::load_now(const ModelFolders& folders, const std::string& name,
                          const std::optional<std::string>& config) {
  const auto& folder = find_folder(folders, name);
  const size_t stamp = stamp_of(folder.second.front());
  Entry* entry = nullptr;
  update([&] {
    if (is_closed_) throw EngineUnavailable("The server is shutting down.");
    entry = &entries_[name];
    if (entry->slots.empty()) entry->status = {"LOADING", "it is loading"};
  });
  if (!entry->slots.empty() && entry->stamp == stamp && !config) return;
  try {
    ModelPlan plan = loader_.plan(folder, config);
    make_room(name, plan);
    size_t returning_bytes = 0;
    for (const Slot& slot : entry->slots) returning_bytes += slot.model->granted_bytes;
    std::vector<Slot> slots;
    for (auto& model : loader_.load(plan, plans_of_others(folders, name), returning_bytes)) {
      slots.emplace_back(std::move(model));
    }
    update([&] {
      entry->retiring += entry->slots.size();
      slots = std::exchange(entry->slots, std::move(slots));
      entry->is_missed = false;
      entry->stamp = config ? std::nullopt : std::optional(stamp);
    });
    log::info("The model '{}' is ready", name);
    retire(name, std::move(slots));
  } catch (const std::exception& error) {
    update([&] { entry->status = {"UNAVAILABLE", error.what()}; });
    throw InvalidRequest("", "cannot load the model '{}': {}", name, error.what());
  }
}

void Repository::load_or_report(const ModelFolders& folders, const std::string& name) {
  // Taken first, so that a file that is still being written is tried again.
  const size_t stamp = folders.contains(name) ? stamp_of(folders.at(name).front()) : 0;
  const std::optional<Failure> failure = failure_of([&] { load_now(folders, name, {}); });
  if (!failure) return;
  log::error("{}", failure->message);
  update([&] {
    Entry& entry = entries_[name];
    entry.is_missed = entry.slots.empty();
    if (entry.status.reason.empty()) entry.status = {"UNAVAILABLE", failure->message};
    entry.stamp = stamp;
  });
}

// Those that are not loaded but could be.
std::vector<ModelPlan*> Repository::plans_of_others(const ModelFolders& folders,
                                                    const std::string& name) {
  std::vector<ModelPlan*> plans;
  for (const auto& folder : folders) {
    const auto entry = entries_.find(folder.first);
    const bool is_settled =
        entry != entries_.end() && (!entry->second.slots.empty() || entry->second.is_missed);
    if (folder.first == name || is_settled) continue;
    const size_t stamp = stamp_of(folder.second.front());
    KnownPlan& known = plans_[folder.first];
    if (std::exchange(known.stamp, stamp) != stamp) {
      try {
        known.plan = loader_.plan(folder);
      } catch (const std::exception&) {
        known.plan.reset();
      }
    }
    if (known.plan) plans.push_back(&*known.plan);
  }
  return plans;
}

void Repository::make_room(const std::string& name, ModelPlan& plan) {
  // A split model that is leaving may hold the port at which this one's ranks meet.
  const bool is_split = std::ranges::any_of(plan.versions, [](const ModelPlan::Version& version) {
    return version.arguments.options.parallel.ranks() > 1;
  });
  if (is_split || !loader_.fits(plan)) retirements_.clear();
  if (entries_.at(name).slots.empty() || loader_.fits(plan)) return;
  log::warning("'{}' does not fit in memory twice, so it stops serving while it reloads", name);
  withdraw(name);
  retirements_.clear();
  update([&] { entries_.at(name).status = {"LOADING", "it is loading"}; });
}

void Repository::withdraw(const std::string& name) {
  std::vector<Slot> slots;
  update([&] {
    Entry& entry = entries_.at(name);
    slots = std::exchange(entry.slots, {});
    entry.retiring += slots.size();
    entry.last_version = slots.empty() ? entry.last_version : slots.back().model->name.version;
    entry.status = {entry.retiring > 0 ? "UNLOADING" : "UNAVAILABLE", "unloaded"};
    entry.is_missed = false;
    entry.stamp.reset();
  });
  retire(name, std::move(slots));
}

void Repository::retire(const std::string& name, std::vector<Slot> slots) {
  if (slots.empty()) return;
  for (const Slot& slot : slots) loader_.mark_as_leaving(*slot.model);
  std::erase_if(retirements_, [](const std::future<void>& retirement) {
    return retirement.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  auto finish = [this, name, slots = std::move(slots)]() mutable {
    for (Slot& slot : slots) {
      slot.handle.reset();
      slot.released.wait();
      slot.model->served().drain(kForever);
      loader_.unload(std::move(slot.model));
    }
    update([&] {
      Entry& entry = entries_.at(name);
      entry.retiring -= slots.size();
      std::string& state = entry.status.state;
      if (entry.retiring == 0 && state == "UNLOADING") state = "UNAVAILABLE";
    });
  };
  retirements_.push_back(std::async(std::launch::async, std::move(finish)));
}

void Repository::follow_folders() {
  ModelFolders folders;
  if (const auto failure = failure_of([&] { folders = list_models(settings_.folders); })) {
    return log::error("{}", failure->message);
  }
  for (const auto& [name, entry] : entries_) {
    if (!folders.contains(name) && entry.stamp) withdraw(name);
  }
  for (const auto& [name, paths] : folders) {
    const auto entry = entries_.find(name);
    const bool was_tried =
        entry != entries_.end() && entry->second.stamp == stamp_of(paths.front());
    if (!was_tried) load_or_report(folders, name);
  }
}

}  // namespace tokenmill::triton
