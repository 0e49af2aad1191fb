#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "checkpoint/quantized/lowering.h"

// AWQ and GPTQ store a layer with its outputs along the last axis of every tensor.
namespace tokenmill::quantized {

// Reads a matrix of 32-bit words by columns. One column at a time would miss the cache for every
// word, so the first use of a column transposes its whole stripe. Threads may share it.
class WordColumns {
 public:
  explicit WordColumns(StoredTensor words);

  std::span<const uint32_t> column(int index);

 private:
  void transpose_stripe(int stripe);

  StoredTensor words_;
  Extent extent_;
  std::unique_ptr<uint32_t[]> columns_;
  std::vector<std::once_flag> stripes_;
};

// The tensors NAME.scales, [groups][outputs], and NAME.qzeros, [groups][words of outputs].
class OutputGroups {
 public:
  struct Packing {
    int bits = 4;
    int group_size = 0;                // 0 for the whole row.
    std::span<const int> field_order;  // Which field of a word each output has. Empty for in turn.
    uint32_t zeros_addend = 0;         // For each word of qzeros, before it is split.
  };

  // Takes both tensors, and checks them against the weights' extent.
  OutputGroups(TensorMap& tensors, const std::string& layer, const StoredTensor& codes,
               Extent weights, const Packing& packing);

  // With no zero points if they are all the same, as in a symmetric layer. Reads them all.
  QuantScheme scheme() const;
  // Fills the scales, and the zero points if the row has any.
  void read(int output, QuantizedRow& to) const;

 private:
  uint32_t zeros_at(size_t word) const {
    return element<uint32_t>(zeros_, word) + packing_.zeros_addend;
  }

  StoredTensor scales_;
  StoredTensor zeros_;
  Extent weights_;
  Packing packing_;
};

// What both tools make by default, for SavedFormat::scheme_of.
QuantScheme usual_scheme(int bits, int group_size, int inputs, bool symmetric);

}  // namespace tokenmill::quantized
