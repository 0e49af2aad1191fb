#include "parallel/layout.h"

#include <fmt/core.h>

#include <numeric>

namespace tokenmill::parallel {

Range Layout::ranks_of(int host) const {
  const int count = ranks_per_host.at(host);
  return {std::accumulate(ranks_per_host.begin(), ranks_per_host.begin() + host, 0), count};
}

int Layout::host_of(int rank) const {
  int host = 0;
  for (; rank >= ranks_per_host.at(host); ++host) rank -= ranks_per_host[host];
  return host;
}

Shard Layout::shard_of(int rank) const {
  return {rank % tensor_size, tensor_size, rank / tensor_size, stages, whole_experts};
}

bool Layout::are_linked(int a, int b) const {
  const bool share_a_stage = a / tensor_size == b / tensor_size;
  return a != b && (a == 0 || b == 0 || share_a_stage || after(a) == b || after(b) == a);
}

std::string Layout::name_of(int rank) const {
  if (hosts() == 1) return fmt::format("rank {}", rank);
  return fmt::format("rank {} on host {}", rank, host_of(rank));
}

}  // namespace tokenmill::parallel
