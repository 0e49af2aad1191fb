#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

// What this process may use of the machine. `root` is the folder that holds proc/ and sys/.
namespace tokenmill {

struct CpuLimits {
  std::vector<int> allowed;     // The affinity mask, ascending.
  std::optional<double> quota;  // In CPUs: the tightest of the cgroup and its ancestors.

  // Threads that can run at once without being throttled; at least one.
  int usable() const;
};

CpuLimits read_cpu_limits(const std::filesystem::path& root = "/");

// Bytes that the process can still take without swapping or being killed: the least of what the
// machine has available and what its cgroups have left. File cache counts as free.
int64_t usable_memory(const std::filesystem::path& root = "/");

// The arguments for a ThreadPool.
struct ThreadChoice {
  int threads = 1;
  std::vector<int> cpus;  // Empty for no binding.
};

// The count is the first given of `threads`, the CPUs in `bind`, `omp_num_threads` and the limits.
// `bind` is VLLM_CPU_OMP_THREADS_BIND: auto, all, nobind, or lists such as "0-3,8|4-7", one for
// each rank. CPUs that are not allowed are left out. Throws Error if it is malformed or none is.
ThreadChoice choose_threads(const CpuLimits& limits, std::optional<int> threads,
                            std::string_view bind, std::optional<int> omp_num_threads);

// Each connection takes a descriptor, and the usual soft limit is only 1,024.
void raise_open_file_limit();

}  // namespace tokenmill
