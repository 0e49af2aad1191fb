// An input is a file of torch.save, in either form.

#include "checkpoint/pickle/torch_file.h"
#include "fuzz/entry_points.h"
#include "fuzz/tensors.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  const tokenmill::TorchFile file =
      tokenmill::parse_torch_file(std::as_bytes(std::span(data, size)));
  for (const tokenmill::StoredTensor& tensor : file.tensors) tokenmill::read_every_float(tensor);
  return 0;
} catch (const tokenmill::Error&) {
  return 0;
}
