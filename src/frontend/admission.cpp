#include "frontend/admission.h"

#include "engine/engine_loop.h"

namespace tokenmill {
namespace {

// Charged on top of its bytes, so that tiny requests are bounded too.
constexpr size_t kRequestOverhead = size_t{16} << 10;

}  // namespace

Admission::Ticket Admission::admit(size_t bytes) {
  std::unique_lock lock(mutex_);
  if (!open_) throw EngineUnavailable("The server is shutting down.");
  if (bytes_ >= max_bytes_) throw QueueFull("Too many requests are waiting to be read.");
  return issue(bytes + kRequestOverhead, std::move(lock));
}

Admission::Ticket Admission::extend() { return issue(0, std::unique_lock(mutex_)); }

int64_t Admission::extensions() const {
  const std::lock_guard lock(mutex_);
  return extensions_;
}

Admission::Ticket Admission::issue(size_t bytes, std::unique_lock<std::mutex> lock) {
  bytes_ += bytes;
  ++tickets_;
  if (bytes == 0) ++extensions_;
  lock.unlock();
  return {this, [bytes](Admission* admission) {
            const std::lock_guard relock(admission->mutex_);
            admission->bytes_ -= bytes;
            if (bytes == 0) --admission->extensions_;
            if (--admission->tickets_ == 0) admission->idle_.notify_all();
          }};
}

void Admission::close() {
  const std::lock_guard lock(mutex_);
  open_ = false;
}

bool Admission::is_open() const {
  const std::lock_guard lock(mutex_);
  return open_;
}

bool Admission::wait_until_idle(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  return idle_.wait_for(lock, timeout, [this] { return tickets_ == 0; });
}

void Admission::wait_until_idle() {
  std::unique_lock lock(mutex_);
  idle_.wait(lock, [this] { return tickets_ == 0; });
}

}  // namespace tokenmill
