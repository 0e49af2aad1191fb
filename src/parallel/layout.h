#pragma once

#include <string>
#include <vector>

#include "plan/shard.h"

namespace tokenmill::parallel {

// Which rank holds what, and where. A host's ranks are consecutive.
struct Layout {
  int tensor_size = 1;
  int stages = 1;
  bool whole_experts = false;
  std::vector<int> ranks_per_host = {1};

  int ranks() const { return tensor_size * stages; }
  int hosts() const { return static_cast<int>(ranks_per_host.size()); }
  Range ranks_of(int host) const;
  int host_of(int rank) const;
  Shard shard_of(int rank) const;

  // The rank in the same place of the next stage. The first stage follows the last.
  int after(int rank) const { return (rank + tensor_size) % ranks(); }
  int before(int rank) const { return (rank + ranks() - tensor_size) % ranks(); }
  // Whether anything ever passes between two ranks.
  bool are_linked(int a, int b) const;

  // For messages, such as "rank 3 on host 1".
  std::string name_of(int rank) const;
};

}  // namespace tokenmill::parallel
