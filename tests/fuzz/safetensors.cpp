// An input is tried as a file, and as the header of a file with 64 bytes of data.

#include "checkpoint/safetensors.h"

#include <algorithm>
#include <vector>

#include "fuzz/entry_points.h"
#include "fuzz/tensors.h"

namespace tokenmill {
namespace {

constexpr size_t kDataBytes = 64;

void read(std::span<const std::byte> file) try {
  for (const StoredTensor& tensor : parse_safetensors(file)) read_every_float(tensor);
} catch (const Error&) {
  return;
}

}  // namespace
}  // namespace tokenmill

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto input = std::as_bytes(std::span(data, size));
  tokenmill::read(input);
  std::vector<std::byte> file(sizeof size + size + tokenmill::kDataBytes);
  std::ranges::copy(input, std::ranges::copy(std::as_bytes(std::span(&size, 1)), file.data()).out);
  tokenmill::read(file);
  return 0;
}
