#include "parallel/shared_memory.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <atomic>
#include <chrono>
#include <cstdint>

#include "base/rounding.h"
#include "base/spin.h"

namespace tokenmill::parallel {
namespace {

// Long enough to bridge sampling and planning, between two steps.
constexpr auto kSpinTime = std::chrono::milliseconds(2);
constexpr size_t kCacheLines = 128;  // Two, as CPUs fetch them in pairs.

// What a rank sleeps on, whichever link it waits for. Zeroed memory is a valid one.
class alignas(kCacheLines) Doorbell {
 public:
  // Call it after the change that the sleeper waits for.
  void ring() {
    if (!is_asleep_) return;
    ++rings_;
    syscall(SYS_futex, &rings_, FUTEX_WAKE, 1, nullptr, nullptr, 0);
  }

  template <class Condition>
  void sleep_until(const Condition& done) {
    is_asleep_ = true;
    for (uint32_t seen = rings_; !done(); seen = rings_) {
      syscall(SYS_futex, &rings_, FUTEX_WAIT, seen, nullptr, nullptr, 0);
    }
    is_asleep_ = false;
  }

 private:
  std::atomic<uint32_t> rings_;
  std::atomic<bool> is_asleep_;
};

// The bytes of a ring follow it.
struct Counters {
  alignas(kCacheLines) std::atomic<uint64_t> written;
  alignas(kCacheLines) std::atomic<uint64_t> read;
};

struct Direction {
  Counters* counters;
  size_t capacity;

  std::byte* at(uint64_t count) const {
    return reinterpret_cast<std::byte*>(counters + 1) + count % capacity;
  }
  size_t before_end(uint64_t count) const { return capacity - count % capacity; }
};

class SharedLink final : public Link {
 public:
  SharedLink(Direction out, Direction in, Doorbell& own, Doorbell& other, bool spins)
      : out_(out), in_(in), own_(own), other_(other), spins_(spins) {}

  void send(const Scattered& message) override {
    Counters& counters = *out_.counters;
    for (size_t done = 0; done < message.size();) {
      const uint64_t written = counters.written;
      const size_t room = await([&] { return out_.capacity - (written - counters.read); });
      const Scattered part = message.part(done, std::min(room, out_.before_end(written)));
      part.copy_to(out_.at(written));
      counters.written = written + part.size();
      other_.ring();
      done += part.size();
    }
  }

  void receive(const Scattered& message) override {
    Counters& counters = *in_.counters;
    for (size_t done = 0; done < message.size();) {
      const uint64_t read = counters.read;
      const size_t ready = await([&] { return counters.written - read; });
      const Scattered part = message.part(done, std::min(ready, in_.before_end(read)));
      part.fill_from(in_.at(read));
      counters.read = read + part.size();
      other_.ring();
      done += part.size();
    }
  }

  void interrupt() override {
    is_interrupted_ = true;
    own_.ring();
  }

 private:
  // Returns `amount()` once that is above 0.
  template <class Amount>
  size_t await(const Amount& amount) {
    const auto is_over = [&] { return amount() > 0 || is_interrupted_; };
    if (!is_over() && !(spins_ && spin_for(kSpinTime, is_over))) own_.sleep_until(is_over);
    if (is_interrupted_) throw LinkBroken("the link was closed");
    return amount();
  }

  Direction out_;
  Direction in_;
  Doorbell& own_;
  Doorbell& other_;
  bool spins_;
  std::atomic<bool> is_interrupted_ = false;
};

// A stage can always pass a step on and begin the next. The last can pass back every step in
// flight, so the pipeline never waits in a circle.
size_t capacity_of(const Layout& layout, int sender, int receiver, size_t stage_bytes) {
  if (!layout.are_linked(sender, receiver)) return 0;
  if (layout.after(sender) != receiver) return kChunkBytes;
  const int steps = layout.shard_of(sender).is_last_stage() ? layout.stages : 1;
  return round_up(kChunkBytes + steps * stage_bytes, kCacheLines);
}

}  // namespace

Descriptor SharedMemory::create() {
  Descriptor file(memfd_create("tokenmill-ranks", MFD_CLOEXEC));
  if (!file) throw Error("cannot create memory for the ranks to share: {}", errno_message());
  return file;
}

SharedMemory::SharedMemory(const Descriptor& file, const Layout& layout, int rank,
                           size_t stage_bytes, bool spins)
    : ranks_(layout.ranks_of(layout.host_of(rank))),
      own_(rank - ranks_.first),
      spins_(spins),
      bytes_(ranks_.count * sizeof(Doorbell)) {
  for (int sender = ranks_.first; sender < ranks_.end(); ++sender) {
    for (int receiver = ranks_.first; receiver < ranks_.end(); ++receiver) {
      rings_.push_back({bytes_, capacity_of(layout, sender, receiver, stage_bytes)});
      bytes_ += sizeof(Counters) + rings_.back().capacity;
    }
  }
  // Every rank sets the same size, so none has to be first.
  void* mapped = ftruncate(file.get(), static_cast<off_t>(bytes_)) == 0
                     ? mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0)
                     : MAP_FAILED;
  if (mapped == MAP_FAILED) throw Error("cannot map the ranks' shared memory: {}", errno_message());
  memory_ = static_cast<std::byte*>(mapped);
}

SharedMemory::~SharedMemory() { munmap(memory_, bytes_); }

std::unique_ptr<Link> SharedMemory::link_to(int other) const {
  const auto direction = [&](int sender, int receiver) {
    const Ring& ring = rings_.at(sender * ranks_.count + receiver);
    return Direction{reinterpret_cast<Counters*>(memory_ + ring.offset), ring.capacity};
  };
  other -= ranks_.first;
  auto* const doorbells = reinterpret_cast<Doorbell*>(memory_);
  return std::make_unique<SharedLink>(direction(own_, other), direction(other, own_),
                                      doorbells[own_], doorbells[other], spins_);
}

}  // namespace tokenmill::parallel
