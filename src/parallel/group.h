#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "parallel/child_process.h"
#include "parallel/mesh.h"
#include "parallel/network.h"
#include "parallel/ray_cluster.h"
#include "parallel/seat.h"
#include "parallel/shared_memory.h"
#include "parallel/supervisor.h"

namespace tokenmill::parallel {

// One rank's part in a group: its channels and links, and on a host's first rank the processes of
// the others. If any rank fails, every wait of every rank throws Error with the same reason.
class Group {
 public:
  // What a child gets before its seat and the flags.
  static constexpr const char* kChildCommand = "__rank";

  // For a host's first rank. `seats` are those of all its ranks, and `joined` come from the
  // rendezvous. The children get `flags`. `on_end` is as for on_end().
  Group(const std::vector<Seat>& seats, std::vector<Channel> joined,
        const std::vector<std::string>& flags, EndListener on_end = {},
        std::unique_ptr<RayCluster> ray = nullptr);
  // For such a child.
  Group(const Seat& seat, EndListener on_end);
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group();

  const Seat& seat() const { return seat_; }
  size_t shared_bytes() const { return memory_->bytes(); }

  // Waits for the other ranks to do the same. Call it once, before mesh().
  void connect();
  Mesh& mesh() { return *mesh_; }

  // Messages outside steps pass between rank 0 and each of the others.
  void send(int rank, const Json& message);
  Json receive(int rank);

  // These three are thread-safe. The first ending counts, and fail() returns that one.
  Ending fail(const std::string& reason);
  void dismiss();
  // `listener` runs once, on any thread, and at once if the group has ended.
  void on_end(EndListener listener);

 private:
  void start(const Descriptor& memory, std::vector<Channel> channels);
  std::vector<Network::Address> trade_addresses();
  std::string diagnose(int other, const std::string& symptom);
  void note_end(const Ending& ending);

  Seat seat_;
  std::unique_ptr<RayCluster> ray_;
  std::list<ChildProcess> children_;
  std::optional<SharedMemory> memory_;
  std::optional<Network> network_;

  std::mutex mutex_;  // Guards the next three.
  std::unique_ptr<Mesh> mesh_;
  std::optional<Ending> ending_;
  EndListener listener_;
  std::optional<Supervisor> supervisor_;  // Last, as its thread uses the rest.
};

}  // namespace tokenmill::parallel
