#pragma once

#include <string_view>

#include "base/thread_pool.h"

namespace tokenmill::bench {

// What the pool's threads can do at best, together. A multiply-add counts as two operations.
struct Ceilings {
  double read_bytes_per_second = 0;
  double float_ops_per_second = 0;
  double bf16_ops_per_second = 0;  // The float rate, without the instruction.
  double int8_ops_per_second = 0;
};

// Measures with the instructions of one x86 kernel set, and prints the result. Throws Error for
// other kernel sets.
Ceilings measure_ceilings(ThreadPool& pool, std::string_view isa);

}  // namespace tokenmill::bench
