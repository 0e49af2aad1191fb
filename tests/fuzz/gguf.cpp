// An input is a GGUF file, of which the settings, the vocabulary and the weights are read.

#include <sys/mman.h>
#include <unistd.h>

#include <functional>
#include <utility>

#include "base/json.h"
#include "base/log.h"
#include "checkpoint/gguf/file.h"
#include "checkpoint/gguf/settings.h"
#include "checkpoint/gguf/weights.h"
#include "fuzz/entry_points.h"
#include "fuzz/tensors.h"
#include "text/gguf_tokenizer.h"

namespace tokenmill {
namespace {

std::filesystem::path save(std::span<const std::byte> bytes) {
  static const int file = memfd_create("gguf", 0);
  check(ftruncate(file, 0) == 0 && pwrite(file, bytes.data(), bytes.size(), 0) == std::ssize(bytes),
        "the input is saved");
  return fmt::format("/proc/self/fd/{}", file);
}

void read_every_value(const StoredTensor& tensor) {
  if (!tensor.read_matrix) return read_every_float(tensor);
  if (tensor.shape.size() != 2) return;  // No model takes it.
  const MatrixPart matrix = tensor.read_matrix();
  std::vector<float> values(tensor.shape.back());
  for (int row = 0; row < matrix.rows(); ++row) matrix.decode(row, values);
}

bool succeeds(const std::function<void()>& step) try {
  step();
  return true;
} catch (const Error&) {
  return false;
}

void read(std::span<const std::byte> bytes) {
  // The sanitizer sees the end of these bytes, and not that of a mapped file.
  if (!succeeds([&] { const gguf::Header header(bytes, "input"); })) return;
  const std::filesystem::path path = save(bytes);
  succeeds([&] { gguf::read_config(path); });
  succeeds([&] { gguf::read_generation_config(path); });
  succeeds([&] { read_gguf_tokenizer(path); });
  succeeds([&] { read_gguf_tokenizer_config(path); });
  succeeds([&] {
    const TensorMap tensors = gguf::read_weights(path, [&](const auto&) { return bytes; });
    for (const auto& [name, tensor] : tensors) read_every_value(tensor);
  });
}

}  // namespace
}  // namespace tokenmill

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tokenmill::log::set_level(tokenmill::log::Level::error);
  tokenmill::read(std::as_bytes(std::span(data, size)));
  return 0;
}
