#pragma once

#include <string_view>

#include "base/memory_region.h"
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

// Quick readings of two ceilings, to take between the rounds of a benchmark.
class Gauge {
 public:
  Gauge(ThreadPool& pool, std::string_view isa);

  double read_bytes_per_second(int runs = 1) const;
  double int8_ops_per_second() const;

 private:
  ThreadPool& pool_;
  std::string_view isa_;
  size_t share_;  // Of the memory, for one thread.
  MemoryRegion memory_;
};

}  // namespace tokenmill::bench
