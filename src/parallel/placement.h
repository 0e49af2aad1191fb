#pragma once

#include <sched.h>

#include <vector>

namespace tokenmill::parallel {

// Deals the `allowed` CPUs, of which there are at least `ranks`, so that a rank's own lie together:
// on whole cores, behind one cache and on one NUMA node, as far as the numbers allow.
std::vector<std::vector<int>> deal_cpus(const std::vector<int>& allowed, int ranks);

// While it lasts, the calling thread runs only on `cpus`, and so does any that it starts. The
// memory that they touch first is then on their NUMA node. An empty list changes nothing.
class ScopedAffinity {
 public:
  explicit ScopedAffinity(const std::vector<int>& cpus);
  ScopedAffinity(const ScopedAffinity&) = delete;
  ScopedAffinity& operator=(const ScopedAffinity&) = delete;
  ~ScopedAffinity();

 private:
  std::vector<cpu_set_t> before_;
};

}  // namespace tokenmill::parallel
