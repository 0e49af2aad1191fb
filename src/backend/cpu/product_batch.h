#pragma once

#include <vector>

#include "backend/cpu/product.h"
#include "backend/cpu/workspace.h"

namespace tokenmill::cpu {

// Many independent products, such as those of a layer's experts, as one job for the threads.
class ProductBatch {
 public:
  explicit ProductBatch(Workspace& workspace);

  // The product may run at any time until run() returns.
  void add(const PackedMatrix& matrix, const InputRows& in, const OutputRows& out);
  void run();

 private:
  void add(const PackedSection& section, const InputRows& in, OutputRows out);

  Workspace& workspace_;
  std::vector<Product> passes_;   // Each fits a thread's own inputs.
  std::vector<int> first_tasks_;  // For each pass. A task is one panel.
  int tasks_ = 0;
};

}  // namespace tokenmill::cpu
