#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "backend/collectives.h"
#include "backend/weights/weight_store.h"
#include "base/thread_pool.h"

namespace tokenmill {

struct CpuBackendOptions {
  std::string isa;  // One of supported_isas(), or empty for the fastest.
  // Lets bfloat16 weights take bfloat16 inputs, which doubles the speed where the CPU has the
  // instruction.
  bool allow_bf16_inputs = true;
  // For tests: each step starts by filling scratch and unwritten cache blocks with NaN.
  bool poison_unused_memory = false;
  std::optional<WeightCacheOptions> weight_cache;
  // Matrices count towards memory_use(), but are neither read nor packed, so nothing can run.
  bool measure_only = false;
  Collectives* collectives = nullptr;  // To run a split model. It must outlive the back end.
};

// The kernel sets that this CPU can run, fastest first.
std::vector<std::string> supported_isas();

// Throws Error if `options.isa` is unknown or does not run here.
std::unique_ptr<Backend> make_cpu_backend(ThreadPool& pool, const CpuBackendOptions& options);

}  // namespace tokenmill
