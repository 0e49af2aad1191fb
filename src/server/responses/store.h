#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

namespace tokenmill::responses {

// A response as JSON text, which is far smaller than its parsed form.
struct Stored {
  std::string response;
  std::string items;  // The conversation up to its end. Empty while it runs.
};

// Keeps responses in memory, and forgets the least recently used beyond a size. It never forgets
// one that still runs, or the newest. Any thread may call any method.
class Store {
 public:
  using Cancel = std::function<void()>;

  explicit Store(size_t max_bytes) : max_bytes_(max_bytes) {}

  // Adds a response and only then runs `start`, which lets the client know its id. If that throws,
  // nothing is kept.
  void begin(const std::string& id, std::string response, const std::function<Cancel()>& start);
  // Does nothing if the response was erased meanwhile.
  void finish(const std::string& id, Stored stored);

  // Null for an unknown id.
  std::shared_ptr<const Stored> find(const std::string& id);

  // Stops a response, if it still runs.
  void cancel(const std::string& id);
  bool was_cancelled(const std::string& id) const;

  // Also stops it. False for an unknown id.
  bool erase(const std::string& id);

 private:
  using Order = std::list<std::string>;

  struct Entry {
    std::shared_ptr<const Stored> stored;
    Cancel cancel;
    bool is_cancelled = false;
    std::optional<Order::iterator> place;  // Once it has finished.
  };
  using Entries = std::unordered_map<std::string, Entry>;

  void attach(const std::string& id, Cancel cancel);
  void remove(Entries::iterator entry);

  const size_t max_bytes_;
  mutable std::mutex mutex_;
  Entries entries_;
  Order finished_;  // Ids, the least recently used first.
  size_t bytes_ = 0;
};

}  // namespace tokenmill::responses
