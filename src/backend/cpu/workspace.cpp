#include "backend/cpu/workspace.h"

#include <algorithm>

#include "backend/cpu/host_handles.h"

namespace tokenmill::cpu {

void Workspace::reserve(const MatrixLayout& layout) {
  const size_t blocks = layout.blocks;
  const size_t row_bytes = blocks * kernel_for(layout).input_block_bytes;
  for (ThreadScratch& own : threads_) {
    grow(own.unpacked, blocks * kUnpackedBlockBytes * layout.slots());
    grow(own.inputs, std::max(kInputBytesPerPass, kMinRowsPerPass * row_bytes));
  }
}

size_t Workspace::scratch_bytes() const {
  return threads_.size() * (threads_[0].unpacked.size() + threads_[0].inputs.size());
}

void Workspace::poison() const {
  for (const ThreadScratch& own : threads_) {
    fill_with_nan(own.unpacked);
    fill_with_nan(own.inputs);
  }
}

}  // namespace tokenmill::cpu
