#pragma once

#include <span>
#include <vector>

#include "checkpoint/safetensors.h"

namespace tokenmill {

struct TorchFile {
  std::vector<StoredTensor> tensors;           // They point into the file, or into `copies`.
  std::vector<std::vector<std::byte>> copies;  // Of tensors that were saved out of row order.
};

// A state dict as torch.save writes it, in a ZIP archive or in the older form. Nothing in the file
// is executed. Throws Error if it is damaged or holds anything but tensors.
TorchFile parse_torch_file(std::span<const std::byte> file);

}  // namespace tokenmill
