#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "parallel/channel.h"
#include "parallel/ending.h"

namespace tokenmill::parallel {

// Keeps rank 0 and each other rank in touch, on a thread of its own, and decides once how the group
// ends. The peers of rank 0 are all the others, and theirs is rank 0. Every member is thread-safe.
class Supervisor {
 public:
  struct Peer {
    std::string name;
    Channel channel;
  };

  // A peer that is silent for `timeout` has failed. `on_end` runs once, on any thread, after the
  // peers have been told.
  Supervisor(std::vector<Peer> peers, Clock::duration timeout, EndListener on_end);
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor();

  void send(int peer, const Json& message);
  // Throws Error, with the reason, once the group has ended.
  Json receive(int peer);

  // Only the first ending counts. Returns that one.
  Ending end(const Ending& ending);
  std::optional<Ending> await_end(Clock::duration time);

 private:
  struct Watched;

  void watch();
  std::optional<Ending> hear(Watched& peer, Clock::duration elapsed);

  const Clock::duration timeout_;
  const Clock::duration pulse_interval_;
  const EndListener on_end_;
  std::vector<Watched> peers_;

  std::mutex mutex_;  // Guards the ending, the inboxes, and sending.
  std::condition_variable changed_;
  std::optional<Ending> ending_;
  std::thread thread_;
};

}  // namespace tokenmill::parallel
