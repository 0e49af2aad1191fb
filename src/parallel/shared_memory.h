#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "parallel/descriptor.h"
#include "parallel/layout.h"
#include "parallel/link.h"

namespace tokenmill::parallel {

// The links between the ranks of one host: a ring of bytes each way, in memory that has no name,
// and so ends with the last process that maps it.
class SharedMemory {
 public:
  // An empty file, which each of the host's ranks is to get.
  static Descriptor create();

  // A stage passes on at most `stage_bytes` at a time. Without `spins`, every wait sleeps.
  SharedMemory(const Descriptor& file, const Layout& layout, int rank, size_t stage_bytes,
               bool spins);
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  size_t bytes() const { return bytes_; }
  // `other` is on this host. The link must not outlive this.
  std::unique_ptr<Link> link_to(int other) const;

 private:
  struct Ring {
    size_t offset = 0;
    size_t capacity = 0;
  };

  Range ranks_;
  int own_;  // Counted from the host's first.
  bool spins_;
  std::vector<Ring> rings_;  // [sender][receiver]
  std::byte* memory_ = nullptr;
  size_t bytes_ = 0;
};

}  // namespace tokenmill::parallel
