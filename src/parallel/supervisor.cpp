#include "parallel/supervisor.h"

#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>

#include <algorithm>
#include <deque>

#include "base/json.h"

namespace tokenmill::parallel {
namespace {

constexpr int kPulsesPerTimeout = 10;
constexpr Clock::duration kLongestPulseInterval = std::chrono::seconds(1);

}  // namespace

struct Supervisor::Watched : Peer {
  Clock::duration silence{};
  std::deque<Json> inbox;
};

Supervisor::Supervisor(std::vector<Peer> peers, Clock::duration timeout, EndListener on_end)
    : timeout_(timeout),
      pulse_interval_(std::min(timeout / kPulsesPerTimeout, kLongestPulseInterval)),
      on_end_(std::move(on_end)),
      peers_([&] {
        std::vector<Watched> watched;
        watched.reserve(peers.size());
        for (Peer& peer : peers) watched.push_back({std::move(peer)});
        return watched;
      }()),
      thread_([this] { watch(); }) {}

Supervisor::~Supervisor() {  // NOLINT(bugprone-exception-escape): only if out of memory
  end({.reason = "the group was dismissed"});
  // Wakes the thread.
  for (const Watched& peer : peers_) shutdown(peer.channel.socket().get(), SHUT_RD);
  thread_.join();
}

void Supervisor::send(int peer, const Json& message) {
  const std::lock_guard lock(mutex_);
  peers_.at(peer).channel.send(message);
}

Json Supervisor::receive(int peer) {
  std::unique_lock lock(mutex_);
  std::deque<Json>& inbox = peers_.at(peer).inbox;
  changed_.wait(lock, [&] { return ending_ || !inbox.empty(); });
  if (ending_) throw Error("{}", ending_->reason);
  Json message = std::move(inbox.front());
  inbox.pop_front();
  return message;
}

Ending Supervisor::end(const Ending& ending) {
  {
    const std::lock_guard lock(mutex_);
    if (ending_) return *ending_;
    ending_ = ending;
    const Json notice = {{"ended", ending.reason}, {"is_failure", ending.is_failure}};
    for (const Watched& peer : peers_) peer.channel.send(notice);
  }
  changed_.notify_all();
  on_end_(ending);
  return ending;
}

std::optional<Ending> Supervisor::await_end(Clock::duration time) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, time, [this] { return ending_.has_value(); });
  return ending_;
}

void Supervisor::watch() {
  pthread_setname_np(pthread_self(), "ranks");
  std::vector<pollfd> sockets;
  sockets.reserve(peers_.size());
  for (const Watched& peer : peers_) sockets.push_back({peer.channel.socket().get(), POLLIN, 0});

  Clock::time_point last_look = Clock::now();
  for (Clock::time_point next_pulse = last_look; !await_end({});) {
    if (Clock::now() >= next_pulse) {
      for (int peer = 0; peer < std::ssize(peers_); ++peer) send(peer, Json::object());
      next_pulse = Clock::now() + pulse_interval_;
    }
    poll(sockets.data(), sockets.size(), time_until(next_pulse));
    // If this process was itself frozen for a while, that is not the peers' fault.
    const Clock::time_point now = Clock::now();
    const Clock::duration elapsed =
        std::min(now - std::exchange(last_look, now), 2 * pulse_interval_);
    for (Watched& peer : peers_) {
      if (const std::optional<Ending> ending = hear(peer, elapsed)) end(*ending);
    }
  }
}

std::optional<Ending> Supervisor::hear(Watched& peer, Clock::duration elapsed) {
  peer.silence += elapsed;
  try {
    while (std::optional<Json> message = peer.channel.take_if_arrived()) {
      peer.silence = {};
      if (message->contains("ended")) {
        return Ending{message->at("is_failure").get<bool>(),
                      message->at("ended").get<std::string>()};
      }
      if (message->empty()) continue;
      const std::lock_guard lock(mutex_);
      peer.inbox.push_back(std::move(*message));
      changed_.notify_all();
    }
  } catch (const std::exception& error) {
    return Ending{true, fmt::format("{} was lost: {}", peer.name, error.what())};
  }
  // The next look would be too late.
  if (peer.silence < timeout_ - pulse_interval_) return std::nullopt;
  return Ending{true, fmt::format("{} is frozen or cut off: it did not answer within {:g} s "
                                  "(--distributed-timeout-seconds)",
                                  peer.name, std::chrono::duration<double>(timeout_).count())};
}

}  // namespace tokenmill::parallel
