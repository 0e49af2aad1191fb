#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "frontend/generation_request.h"
#include "frontend/pooling_request.h"

namespace tokenmill::python {

// News of one request.
struct Update {
  uint64_t key = 0;  // As given with the request.
  std::vector<ChoiceDelta> deltas;
  std::vector<float> pooled;  // Vectors of `width` values, end to end.
  size_t width = 0;
  bool is_last = false;
  std::optional<std::string> error;
  bool is_refusal = false;  // The error is the request's own fault.
};

// Where native threads leave updates for Python. They never take the GIL, and Python waits on a
// file descriptor, so that signals, event loops and the interpreter's exit work as they always do.
class Inbox {
 public:
  Inbox();
  Inbox(const Inbox&) = delete;
  Inbox& operator=(const Inbox&) = delete;
  ~Inbox();

  // Readable while there are updates.
  int descriptor() const { return descriptor_; }

  void put(Update update);
  std::vector<Update> take();

 private:
  int descriptor_;
  std::mutex mutex_;
  std::vector<Update> updates_;
};

// Where one request's updates go.
struct Address {
  std::shared_ptr<Inbox> inbox;
  uint64_t key = 0;
};

std::unique_ptr<GenerationSink> make_generation_sink(Address address);
// For a request with one result.
std::unique_ptr<PoolingSink> make_pooling_sink(Address address);

}  // namespace tokenmill::python
