#include "base/memory_region.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <utility>

#include "base/error.h"
#include "base/rounding.h"

namespace tokenmill {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

size_t system_page() { return sysconf(_SC_PAGESIZE); }

}  // namespace

MemoryRegion::MemoryRegion(size_t size) : size_(size) {
  if (size == 0) return;
  const size_t length = round_up(size, system_page());
  void* mapped = mmap(nullptr, length + kHugePage, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapped == MAP_FAILED) {
    throw Error("cannot reserve {} MiB of memory: {}", size >> 20, errno_message());
  }
  // Trim to a huge-page boundary, or one huge page would be lost.
  const auto address = reinterpret_cast<uintptr_t>(mapped);
  const size_t lead = round_up(address, kHugePage) - address;
  data_ = static_cast<std::byte*>(mapped) + lead;
  if (lead > 0) munmap(mapped, lead);
  munmap(data_ + length, kHugePage - lead);
  // Small steps touch only the start of a buffer, which is not worth a huge page.
  if (length > kHugePage) madvise(data_ + kHugePage, length - kHugePage, MADV_HUGEPAGE);
}

MemoryRegion::MemoryRegion(MemoryRegion&& other) noexcept
    : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}

MemoryRegion& MemoryRegion::operator=(MemoryRegion&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

MemoryRegion::~MemoryRegion() {
  if (data_ != nullptr) munmap(data_, size_);
}

void MemoryRegion::release(size_t offset, size_t length) {
  const size_t begin = round_up(offset, system_page());
  const size_t end = (offset + length) / system_page() * system_page();
  if (begin < end) madvise(data_ + begin, end - begin, MADV_DONTNEED);
}

}  // namespace tokenmill
