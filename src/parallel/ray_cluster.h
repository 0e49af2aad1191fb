#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "parallel/channel.h"
#include "parallel/child_process.h"

namespace tokenmill::parallel {

// Room for the ranks on a Ray cluster, held by ray_launcher.py for as long as this lasts. Ray only
// starts the other hosts' commands. Everything here throws Error.
class RayCluster {
 public:
  // `python` must have Ray.
  RayCluster(const std::string& python, int ranks, Clock::time_point deadline);

  // This host comes first.
  const std::vector<int>& ranks_per_host() const { return ranks_per_host_; }
  const std::string& own_address() const { return own_address_; }

  // Runs tokenmill on each other host, with these arguments and its --node-rank.
  void start_hosts(const std::vector<std::string>& arguments,
                   const std::map<std::string, std::string>& environment);
  // Throws if one of those has ended with a failure.
  void check_hosts();
  // Gives the room back, and ends those commands. The destructor does so too.
  void release();

 private:
  std::optional<Json> hear(Clock::time_point deadline);

  std::optional<ChildProcess> launcher_;
  std::optional<Channel> channel_;  // Closed first, which tells the launcher to end.
  std::vector<int> ranks_per_host_;
  std::string own_address_;
};

}  // namespace tokenmill::parallel
