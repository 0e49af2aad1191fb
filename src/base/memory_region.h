#pragma once

#include <cstddef>

namespace tokenmill {

// Zeroed, page-aligned memory that becomes resident only where it is touched, on huge pages where
// the system allows.
class MemoryRegion {
 public:
  MemoryRegion() = default;
  explicit MemoryRegion(size_t size);
  MemoryRegion(MemoryRegion&& other) noexcept;
  MemoryRegion& operator=(MemoryRegion&& other) noexcept;
  ~MemoryRegion();

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

  // Returns the whole system pages within the range to the system.
  void release(size_t offset, size_t length);

 private:
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace tokenmill
