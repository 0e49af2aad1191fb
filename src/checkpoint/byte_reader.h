#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "base/error.h"

namespace tokenmill {

// Reads little-endian fields in order. Throws Error rather than pass the end.
class ByteReader {
 public:
  explicit ByteReader(std::span<const std::byte> bytes, uint64_t offset = 0) : rest_(bytes) {
    take(offset);
  }

  std::span<const std::byte> take(uint64_t size) {
    if (size > rest_.size()) throw Error("the file is cut off or damaged; download it again");
    const std::span<const std::byte> taken = rest_.first(size);
    rest_ = rest_.subspan(size);
    return taken;
  }

  template <class Number>
  Number read() {
    Number number;
    std::memcpy(&number, take(sizeof(Number)).data(), sizeof(Number));
    return number;
  }

  std::string_view text(uint64_t size) {
    return {reinterpret_cast<const char*>(take(size).data()), size};
  }

  std::string_view line() {
    const std::string_view line = text(ByteReader(rest_).text(rest_.size()).find('\n'));
    take(1);
    return line;
  }

  size_t remaining() const { return rest_.size(); }

 private:
  std::span<const std::byte> rest_;
};

}  // namespace tokenmill
