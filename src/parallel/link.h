#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>

#include "backend/collectives.h"
#include "base/error.h"

namespace tokenmill::parallel {

// Some of the bytes of equally spaced runs, counted as if the runs lay end to end.
class Scattered {
 public:
  explicit Scattered(std::span<std::byte> bytes)
      : base_(bytes.data()), run_(bytes.size()), stride_(run_), size_(run_) {}
  explicit Scattered(const Block& block)
      : base_(reinterpret_cast<std::byte*>(block.values)),
        run_(block.width * sizeof(float)),
        stride_(block.stride * sizeof(float)),
        size_(run_ * block.rows) {}

  size_t size() const { return size_; }

  // At most `count` bytes from `offset`.
  Scattered part(size_t offset, size_t count) const {
    Scattered part = *this;
    offset = std::min(offset, size_);
    part.first_ += offset;
    part.size_ = std::min(count, size_ - offset);
    return part;
  }

  void copy_to(std::byte* to) const {
    for_each_run([to](std::byte* run, size_t done, size_t n) { std::memcpy(to + done, run, n); });
  }
  void fill_from(const std::byte* from) const {
    for_each_run(
        [from](std::byte* run, size_t done, size_t n) { std::memcpy(run, from + done, n); });
  }

 private:
  template <class Visit>
  void for_each_run(const Visit& visit) const {
    for (size_t done = 0; done < size_;) {
      const size_t at = first_ + done;
      const size_t count = std::min(run_ - at % run_, size_ - done);
      visit(base_ + at / run_ * stride_ + at % run_, done, count);
      done += count;
    }
  }

  std::byte* base_;
  size_t run_;
  size_t stride_;
  size_t first_ = 0;
  size_t size_;
};

// A link holds a message of this size without waiting for the receiver.
inline constexpr size_t kChunkBytes = size_t{256} << 10;

class LinkBroken : public Error {
 public:
  using Error::Error;
};

// Carries messages, in order, between this rank and one other. Both know each message's size, which
// is never 0. One thread uses all of a rank's links.
class Link {
 public:
  Link() = default;
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  // These throw LinkBroken.
  virtual void send(const Scattered& message) = 0;
  // May precede receive(), so that several messages travel at once.
  virtual void expect(size_t /*bytes*/) {}
  virtual void receive(const Scattered& message) = 0;

  // Ends the waits of the link, now and later. Any thread may call it.
  virtual void interrupt() = 0;
};

}  // namespace tokenmill::parallel
