#include "parallel/placement.h"

#include <hwloc.h>

#include <algorithm>
#include <climits>
#include <memory>

#include "plan/shard.h"

namespace tokenmill::parallel {
namespace {

// One cpu_set_t holds only 1,024 CPUs.
constexpr size_t kMaskSets = 16;
constexpr size_t kMaskBytes = kMaskSets * sizeof(cpu_set_t);

using Bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

// Empty if the machine's topology cannot be read.
std::vector<std::vector<int>> deal_by_topology(const std::vector<int>& allowed, int ranks) {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) return {};
  const std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)> owner(
      topology, hwloc_topology_destroy);
  const Bitmap usable(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  for (const int cpu : allowed) hwloc_bitmap_set(usable.get(), cpu);
  if (hwloc_topology_load(topology) != 0 ||
      hwloc_topology_restrict(topology, usable.get(), 0) != 0) {
    return {};
  }
  hwloc_obj_t root = hwloc_get_root_obj(topology);
  std::vector<hwloc_cpuset_t> sets(ranks);
  if (hwloc_distrib(topology, &root, 1, sets.data(), ranks, INT_MAX, 0) != 0) return {};

  std::vector<std::vector<int>> shares;
  for (hwloc_cpuset_t set : sets) {
    const Bitmap own(set, hwloc_bitmap_free);
    std::vector<int>& cpus = shares.emplace_back();
    for (const int cpu : allowed) {
      if (hwloc_bitmap_isset(set, cpu) != 0) cpus.push_back(cpu);
    }
  }
  return shares;
}

}  // namespace

std::vector<std::vector<int>> deal_cpus(const std::vector<int>& allowed, int ranks) {
  std::vector<std::vector<int>> shares = deal_by_topology(allowed, ranks);
  if (!shares.empty() && std::ranges::none_of(shares, &std::vector<int>::empty)) return shares;
  shares.clear();
  for (const Range& range : deal(static_cast<int>(allowed.size()), ranks)) {
    shares.emplace_back(allowed.begin() + range.first, allowed.begin() + range.end());
  }
  return shares;
}

ScopedAffinity::ScopedAffinity(const std::vector<int>& cpus) {
  if (cpus.empty()) return;
  before_.resize(kMaskSets);
  sched_getaffinity(0, kMaskBytes, before_.data());
  std::vector<cpu_set_t> mask(kMaskSets);
  for (const int cpu : cpus) CPU_SET_S(cpu, kMaskBytes, mask.data());
  sched_setaffinity(0, kMaskBytes, mask.data());
}

ScopedAffinity::~ScopedAffinity() {
  if (!before_.empty()) sched_setaffinity(0, kMaskBytes, before_.data());
}

}  // namespace tokenmill::parallel
