#include "server/responses/store.h"

#include <utility>

namespace tokenmill::responses {
namespace {

size_t size_of(const Stored& stored) { return stored.response.size() + stored.items.size(); }

}  // namespace

void Store::begin(const std::string& id, std::string response,
                  const std::function<Cancel()>& start) {
  std::unique_lock lock(mutex_);
  entries_[id].stored = std::make_shared<Stored>(Stored{.response = std::move(response)});
  lock.unlock();
  try {
    attach(id, start());
  } catch (...) {
    erase(id);
    throw;
  }
}

// The response may have been cancelled, erased or finished while it was being started.
void Store::attach(const std::string& id, Cancel cancel) {
  std::unique_lock lock(mutex_);
  const auto entry = entries_.find(id);
  if (entry == entries_.end() || entry->second.is_cancelled) {
    lock.unlock();
    cancel();
  } else if (!entry->second.place) {
    entry->second.cancel = std::move(cancel);
  }
}

void Store::finish(const std::string& id, Stored stored) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(id);
  if (found == entries_.end() || found->second.place) return;
  Entry& entry = found->second;
  bytes_ += size_of(stored);
  entry.stored = std::make_shared<Stored>(std::move(stored));
  entry.cancel = nullptr;
  entry.place = finished_.insert(finished_.end(), id);
  while (bytes_ > max_bytes_ && finished_.size() > 1) remove(entries_.find(finished_.front()));
}

std::shared_ptr<const Stored> Store::find(const std::string& id) {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(id);
  if (entry == entries_.end()) return nullptr;
  if (const auto place = entry->second.place) finished_.splice(finished_.end(), finished_, *place);
  return entry->second.stored;
}

void Store::cancel(const std::string& id) {
  std::unique_lock lock(mutex_);
  const auto entry = entries_.find(id);
  if (entry == entries_.end() || entry->second.place) return;
  entry->second.is_cancelled = true;
  const Cancel stop = std::exchange(entry->second.cancel, nullptr);
  lock.unlock();
  if (stop) stop();
}

bool Store::was_cancelled(const std::string& id) const {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(id);
  return entry != entries_.end() && entry->second.is_cancelled;
}

bool Store::erase(const std::string& id) {
  cancel(id);
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(id);
  if (entry == entries_.end()) return false;
  remove(entry);
  return true;
}

void Store::remove(Entries::iterator entry) {
  if (const auto place = entry->second.place) {
    bytes_ -= size_of(*entry->second.stored);
    finished_.erase(*place);
  }
  entries_.erase(entry);
}

}  // namespace tokenmill::responses
